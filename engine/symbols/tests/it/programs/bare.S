// A program without a C library or a useful unwind table, in the manner of musl and OpenBLAS.
        .intel_syntax noprefix
        .globl _start
_start: xor ebp, ebp
        and rsp, -16
        call outer
        mov eax, 60
        xor edi, edi
        syscall
        hlt

        .type outer, @function
outer:  push rbp
        mov rbp, rsp
        sub rsp, 48
        and rsp, -32
        call kernel
        call handled
        call red_zone
        leave
        ret

        .type kernel, @function
kernel: .cfi_startproc
        sub rsp, 24
        mov [rsp], rbx
        mov [rsp + 8], rbp
        mov rbx, rsp
        sub rsp, 512
        and rsp, -256
        mov ebp, 3
1:      call leaf
        dec ebp
        jnz 1b
        mov rsp, rbx
        mov rbx, [rsp]
        mov rbp, [rsp + 8]
        add rsp, 24
        ret
        .cfi_endproc
        .size kernel, . - kernel

        .type leaf, @function
leaf:   push rbx
        xor ebx, ebx
        pop rbx
        ret

        // Keeps the old stack pointer below the new one, as OpenSSL's SHA-256 does.
        .type red_zone, @function
red_zone:
        .cfi_startproc
        mov rax, rsp
        .cfi_def_cfa_register rax
        sub rsp, 64
        and rsp, -256
        mov [rsp + 24], rax
        mov [rsp - 8], rax
        .cfi_escape 0x0f, 5, 0x77, 0x78, 0x06, 0x23, 8
        xor eax, eax
        mov rsp, [rsp - 8]
        .cfi_def_cfa rsp, 8
        ret
        .cfi_endproc

        // Sends itself SIGUSR1, with `leaf` as the handler.
        .type handled, @function
handled:
        push 0
        lea rax, [rip + restorer]
        push rax
        push 0x04000000
        lea rax, [rip + leaf]
        push rax
        mov eax, 13
        mov edi, 10
        mov rsi, rsp
        xor edx, edx
        mov r10d, 8
        syscall
        mov eax, 39
        syscall
        mov edi, eax
        mov esi, 10
        mov eax, 62
        syscall
        add rsp, 32
        ret

        nop
restorer:
        mov rax, 15
        syscall
        .section .note.GNU-stack, "", @progbits
