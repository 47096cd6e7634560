! Two procedures that each contain a `step`.
program internal
  call relax()
  call smooth()
end program

subroutine relax()
  call step()
contains
  subroutine step()
  end subroutine
end subroutine

subroutine smooth()
  call step()
  call step()
contains
  subroutine step()
  end subroutine
end subroutine
