! The kernels of kernels.c. Usage: kernels KERNEL SIZE REPEATS
module known
  use iso_c_binding
  implicit none
  integer, parameter :: rows = 16
contains
  subroutine triad(n, a, b, c, s) bind(c)
    integer(c_long), value :: n
    real(c_double), value :: s
    real(c_double) :: a(n), b(n), c(n)
    a = b + s * c
  end subroutine

  subroutine stencil(n, next, up, down, left, right, weight) bind(c)
    integer(c_long), value :: n
    real(c_double), value :: weight
    real(c_double) :: next(n), up(n), down(n), left(n), right(n)
    next = weight * (up + down + left + right)
  end subroutine

  subroutine sparse(starts, columns, values, x, y) bind(c)
    integer(c_long) :: starts(0:rows), k
    integer(c_int) :: columns(*), row
    real(c_double) :: values(*), x(*), y(rows), total
    do row = 1, rows
      total = 0
      do k = starts(row - 1) + 1, starts(row)
        total = total + values(k) * x(columns(k))
      end do
      y(row) = total
    end do
  end subroutine
end module

program kernels
  use known
  implicit none
  character(32) :: kernel, word
  integer(c_long) :: n, repeats, round, k, starts(0:rows)
  integer(c_int), allocatable :: columns(:)
  real(c_double), allocatable :: a(:), b(:), c(:)

  call get_command_argument(1, kernel)
  call get_command_argument(2, word)
  read (word, *) n
  call get_command_argument(3, word)
  read (word, *) repeats
  allocate (a(n), b(3 * n + 2), c(n), columns(n))
  a = 0
  b = 1
  c = 2
  columns = [(int(mod(7 * k, n)) + 1, k = 1, n)]
  starts = [(n / rows * k, k = 0, rows)]
  do round = 1, repeats
    select case (kernel)
    case ("triad")
      call triad(n, a, b, c, 3d0)
    case ("stencil")
      call stencil(n, a, b, b(2 * n + 1:), b(n:), b(n + 2:), 0.25d0)
    case default
      call sparse(starts, columns, c, b, a)
    end select
  end do
  print *, a(1)
end program
