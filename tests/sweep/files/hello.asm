%define N 7
mov eax, N
