/* Functions that jump within themselves in ways that look like tail calls. Each then calls `work`. */

#define FUNCTION(name) .text; .p2align 4; .globl name; .type name, @function; name: .cfi_startproc
#define END(name) .cfi_endproc; .size name, . - name
#define OPEN_FRAME sub $24, %rsp; .cfi_adjust_cfa_offset 24
#define CLOSE_FRAME add $24, %rsp; .cfi_adjust_cfa_offset -24
#define WORK_AND_RETURN OPEN_FRAME; call work; mov $0, %eax; CLOSE_FRAME; ret
#define CONSTANTS .section .data.rel.ro, "aw"; .p2align 3

/* As in g++: a switch whose index is known jumps through one slot of its table. */
FUNCTION(slot_in_frame)
    OPEN_FRAME
    jmp *.Lframed + 8(%rip)
1:  call work
2:  mov $0, %eax
    CLOSE_FRAME
    ret
END(slot_in_frame)
CONSTANTS
.Lframed: .quad 2b, 1b

FUNCTION(slot_without_frame)
    mov $0, %eax
    jmp *.Lframeless(%rip)
1:  WORK_AND_RETURN
END(slot_without_frame)
CONSTANTS
.Lframeless: .quad 1b

/* The slot holds nothing until the function fills it. */
FUNCTION(variable_slot)
    lea 1f(%rip), %rax
    mov %rax, .Lresume(%rip)
    jmp *.Lresume(%rip)
1:  WORK_AND_RETURN
END(variable_slot)
.lcomm .Lresume, 8

/* Its other indirect jump is made within the frame. */
FUNCTION(label_in_register)
    lea 1f(%rip), %rax
    jmp *%rax
1:  OPEN_FRAME
    lea 2f(%rip), %rax
    jmp *%rax
2:  call work
    mov $0, %eax
    CLOSE_FRAME
    ret
END(label_in_register)

/* Only the second jump is a tail call. */
FUNCTION(slot_then_tail_call)
    mov .Lloaded(%rip), %rax
    jmp *%rax
1:  OPEN_FRAME
    call work
    CLOSE_FRAME
    lea sibling(%rip), %rax
    jmp *%rax
END(slot_then_tail_call)
CONSTANTS
.Lloaded: .quad 1b

/* It visits code that neither a symbol nor an unwind entry describes. */
FUNCTION(detour)
    OPEN_FRAME
    {disp32} jmp 2f
1:  call work
    mov $0, %eax
    CLOSE_FRAME
    ret
END(detour)
2:  jmp 1b

FUNCTION(work)
    mov $0, %eax
    ret
END(work)

FUNCTION(sibling)
    mov $0, %eax
    ret
END(sibling)

FUNCTION(main)
    OPEN_FRAME
    call slot_in_frame
    call slot_without_frame
    call variable_slot
    call label_in_register
    call slot_then_tail_call
    call detour
    mov $0, %eax
    CLOSE_FRAME
    ret
END(main)

.section .note.GNU-stack, "", @progbits
