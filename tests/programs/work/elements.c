/* Instructions whose work only the running program knows, and code that needs its flags.
   Each function is assembly, so that its work is the same from any compiler. */
#include <stdio.h>
#include <string.h>

#define FUNCTION(name, code) \
    asm(".text; .p2align 4; .globl " #name "; .type " #name ", @function\n" #name ":\n" code \
        "\nret; .size " #name ", . - " #name "; .p2align 4"); \
    long name(void *, void *, long);

/* The mask in the third argument applies to 8 lanes, then to 4, and then another to 16. */
FUNCTION(masked,
         "kmovw %edx, %k1; vmovupd (%rdi), %zmm0{%k1}{z}; vfmadd231pd (%rsi), %zmm0, %zmm0{%k1}\n"
         "vmovupd %zmm0, (%rdi){%k1}; vaddpd %ymm0, %ymm0, %ymm1{%k1}\n"
         "knotw %k1, %k1; vmulps (%rsi){1to16}, %zmm1, %zmm1{%k1}; vzeroupper; xor %eax, %eax")
FUNCTION(gathered_by_mask,
         "kmovw %edx, %k2; vpxor %xmm1, %xmm1, %xmm1; vgatherdpd (%rdi,%ymm1,8), %zmm0{%k2}\n"
         "vzeroupper; xor %eax, %eax")
/* The signs of the four words at the second argument are the mask. */
FUNCTION(gathered_by_signs,
         "vmovupd (%rsi), %ymm9; vmaskmovpd (%rdi), %ymm9, %ymm0; vmaskmovpd %ymm0, %ymm9, (%rdi)\n"
         "vpxor %xmm1, %xmm1, %xmm1; vgatherdpd %ymm9, (%rdi,%xmm1,8), %ymm0\n"
         "vzeroupper; xor %eax, %eax")
FUNCTION(copied, "mov %rdx, %rcx; rep movsq; mov %rcx, %rax")
FUNCTION(compared, "mov %rdx, %rcx; repe cmpsb; setne %al; movzbl %al, %eax; add %rcx, %rax")
FUNCTION(extended, "fldl (%rdi); fmull (%rsi); fld1; faddp; fsqrt; fstpl (%rdi); xor %eax, %eax")
/* The carry and the overflow live from one iteration to the next, beside a value in the red zone. */
FUNCTION(carried,
         "mov %rdx, -128(%rsp); mov %rdx, %rcx; mov $0x7fffffffffffffff, %rax; add $1, %rax\n"
         "1: seto %dl; jmp 2f\n"
         "2: adc (%rdi), %rax; lea 8(%rdi), %rdi; movzbl %dl, %edx; lea (%rax,%rdx), %rax\n"
         "dec %rcx; jnz 1b; adc -128(%rsp), %rax")

int main(void) {
    static double a[64], b[64];
    long signs[4] = {-1, 0, -1, -1}, words[100], sum = 0;
    char one[100] = "the same up to here", other[100] = "the same up to HERE";
    memset(words, 0xfe, sizeof words);
    for (int round = 0; round < 10; round++) {
        if (__builtin_cpu_supports("avx512vl"))
            sum += masked(a, b, 0x5b) + gathered_by_mask(a, b, 0x107);
        if (__builtin_cpu_supports("avx2"))
            sum += gathered_by_signs(a, signs, 0);
        sum += copied(a, b, 50) + compared(one, other, 100) + extended(a, b, 0);
        sum += carried(words, NULL, 100);
    }
    printf("%ld %g\n", sum, a[0]);
}
