! The Fortran interface of rocsys. Compile this file with your program, and link with -lrocsys.
! rocsys.h says what each call does. Trailing blanks are no part of a name. MIT licence.
module rocsys
  use, intrinsic :: iso_c_binding, only: c_bool, c_char, c_double, c_float, c_int, c_int32_t, &
                                         c_int64_t, c_null_char, c_null_ptr, c_ptr
  implicit none
  private
  public :: rocsys_push_region, rocsys_pop_region
  public :: rocsys_region_t, rocsys_region_create, rocsys_region_destroy
  public :: rocsys_region_begin, rocsys_region_end
  public :: rocsys_annotate, rocsys_counter, rocsys_mark, rocsys_progress
  public :: rocsys_start, rocsys_stop, rocsys_start_thread, rocsys_stop_thread, rocsys_is_recording

  type :: rocsys_region_t
    private
    type(c_ptr) :: handle = c_null_ptr
  end type

  interface rocsys_counter
    module procedure counter_float, counter_double
  end interface

  interface rocsys_annotate
    module procedure annotate_int32, annotate_int64, annotate_float, annotate_double, annotate_text
  end interface

  interface
    subroutine rocsys_start() bind(c)
    end subroutine
    subroutine rocsys_stop() bind(c)
    end subroutine
    subroutine rocsys_start_thread() bind(c)
    end subroutine
    subroutine rocsys_stop_thread() bind(c)
    end subroutine
    logical(c_bool) function rocsys_is_recording() bind(c)
      import
    end function

    integer(c_int) function c_push(name) bind(c, name="rocsys_push_region")
      import
      character(kind=c_char), intent(in) :: name(*)
    end function
    integer(c_int) function c_pop(name) bind(c, name="rocsys_pop_region")
      import
      character(kind=c_char), intent(in) :: name(*)
    end function
    type(c_ptr) function c_create(name) bind(c, name="rocsys_region_create")
      import
      character(kind=c_char), intent(in) :: name(*)
    end function
    subroutine c_destroy(handle) bind(c, name="rocsys_region_destroy")
      import
      type(c_ptr), value :: handle
    end subroutine
    subroutine c_begin(handle) bind(c, name="rocsys_region_begin")
      import
      type(c_ptr), value :: handle
    end subroutine
    subroutine c_end(handle) bind(c, name="rocsys_region_end")
      import
      type(c_ptr), value :: handle
    end subroutine
    subroutine c_annotate_int(key, value) bind(c, name="rocsys_annotate_int")
      import
      character(kind=c_char), intent(in) :: key(*)
      integer(c_int64_t), value :: value
    end subroutine
    subroutine c_annotate_double(key, value) bind(c, name="rocsys_annotate_double")
      import
      character(kind=c_char), intent(in) :: key(*)
      real(c_double), value :: value
    end subroutine
    subroutine c_annotate_string(key, value) bind(c, name="rocsys_annotate_string")
      import
      character(kind=c_char), intent(in) :: key(*), value(*)
    end subroutine
    subroutine c_counter(name, value) bind(c, name="rocsys_counter")
      import
      character(kind=c_char), intent(in) :: name(*)
      real(c_double), value :: value
    end subroutine
    subroutine c_progress(name) bind(c, name="rocsys_progress")
      import
      character(kind=c_char), intent(in) :: name(*)
    end subroutine
    subroutine c_mark(name) bind(c, name="rocsys_mark")
      import
      character(kind=c_char), intent(in) :: name(*)
    end subroutine
  end interface

contains

  pure function c_text(text)
    character(*), intent(in) :: text
    character(len_trim(text) + 1, c_char) :: c_text
    c_text(:len(c_text) - 1) = text
    c_text(len(c_text):) = c_null_char
  end function

  subroutine rocsys_push_region(name)
    character(*), intent(in) :: name
    integer(c_int) :: status
    status = c_push(c_text(name))
  end subroutine

  subroutine rocsys_pop_region(name)
    character(*), intent(in) :: name
    integer(c_int) :: status
    status = c_pop(c_text(name))
  end subroutine

  type(rocsys_region_t) function rocsys_region_create(name) result(region)
    character(*), intent(in) :: name
    region%handle = c_create(c_text(name))
  end function

  subroutine rocsys_region_destroy(region)
    type(rocsys_region_t), intent(inout) :: region
    call c_destroy(region%handle)
    region%handle = c_null_ptr
  end subroutine

  subroutine rocsys_region_begin(region)
    type(rocsys_region_t), intent(in) :: region
    call c_begin(region%handle)
  end subroutine

  subroutine rocsys_region_end(region)
    type(rocsys_region_t), intent(in) :: region
    call c_end(region%handle)
  end subroutine

  subroutine annotate_int32(key, value)
    character(*), intent(in) :: key
    integer(c_int32_t), intent(in) :: value
    call c_annotate_int(c_text(key), int(value, c_int64_t))
  end subroutine

  subroutine annotate_int64(key, value)
    character(*), intent(in) :: key
    integer(c_int64_t), intent(in) :: value
    call c_annotate_int(c_text(key), value)
  end subroutine

  subroutine annotate_float(key, value)
    character(*), intent(in) :: key
    real(c_float), intent(in) :: value
    call c_annotate_double(c_text(key), real(value, c_double))
  end subroutine

  subroutine annotate_double(key, value)
    character(*), intent(in) :: key
    real(c_double), intent(in) :: value
    call c_annotate_double(c_text(key), value)
  end subroutine

  subroutine annotate_text(key, value)
    character(*), intent(in) :: key, value
    call c_annotate_string(c_text(key), c_text(value))
  end subroutine

  subroutine counter_float(name, value)
    character(*), intent(in) :: name
    real(c_float), intent(in) :: value
    call c_counter(c_text(name), real(value, c_double))
  end subroutine

  subroutine counter_double(name, value)
    character(*), intent(in) :: name
    real(c_double), intent(in) :: value
    call c_counter(c_text(name), value)
  end subroutine

  subroutine rocsys_mark(name)
    character(*), intent(in) :: name
    call c_mark(c_text(name))
  end subroutine

  subroutine rocsys_progress(name)
    character(*), intent(in) :: name
    call c_progress(c_text(name))
  end subroutine
end module
