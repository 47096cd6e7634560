! Spreads heat along a rod, with a region for the solver and one for each of its steps.
program heat
  use rocsys
  implicit none
  integer, parameter :: cells = 100000, steps = 50
  double precision, save :: rod(0:cells + 1) = 0
  integer :: step, cell

  rod(0) = 100
  call rocsys_push_region("solve")
  call rocsys_annotate("steps", steps)
  do step = 1, steps
    call rocsys_push_region("step")
    do cell = 1, cells
      rod(cell) = (rod(cell - 1) + rod(cell + 1)) / 2
    end do
    call rocsys_pop_region("step")
  end do
  call rocsys_pop_region("solve")
  print '(f4.1, a)', rod(1), " degrees"
end program
