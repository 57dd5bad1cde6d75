! Makes a Fortran program an environment of envserver. envserver.h describes each procedure.
!
!   sdk=$(envserver --sdk-path)
!   gfortran $sdk/envserver.f90 $sdk/envserver.c solver.f90 -o solver
!
! A variable that is bound needs the attribute `target`, and must stay where it is. The axes of an
! array appear to the learner in reverse order, as Fortran's first varies fastest.
module envserver
  use, intrinsic :: iso_c_binding
  implicit none
  private

  public :: envserver_connect, envserver_reset, envserver_exchange, envserver_fail
  public :: envserver_number, envserver_text, envserver_index, envserver_info, envserver_picture
  public :: envserver_box, envserver_discrete, envserver_multi_discrete, envserver_multi_binary

  integer(c_int), parameter, public :: envserver_observation = 0, envserver_action = 1

  interface envserver_box
    module procedure box_of_floats, box_of_doubles
  end interface

  type(c_ptr) :: env = c_null_ptr

  interface
    type(c_ptr) function c_connect() bind(c, name="envserver_connect")
      import
    end function
    integer(c_int) function c_reset(env, seed) bind(c, name="envserver_reset")
      import
      type(c_ptr), value :: env
      integer(c_int64_t) :: seed
    end function
    integer(c_int) function c_exchange(env, reward, terminated, truncated) &
        bind(c, name="envserver_exchange")
      import
      type(c_ptr), value :: env
      real(c_double), value :: reward
      integer(c_int), value :: terminated, truncated
    end function
    subroutine c_fail(env, message) bind(c, name="envserver_fail")
      import
      type(c_ptr), value :: env, message
    end subroutine
    real(c_double) function c_number(env, name, fallback) bind(c, name="envserver_number")
      import
      type(c_ptr), value :: env, name
      real(c_double), value :: fallback
    end function
    type(c_ptr) function c_text(env, name, fallback) bind(c, name="envserver_text")
      import
      type(c_ptr), value :: env, name, fallback
    end function
    integer(c_size_t) function c_strlen(text) bind(c, name="strlen")
      import
      type(c_ptr), value :: text
    end function
    integer(c_int) function c_index(env) bind(c, name="envserver_index")
      import
      type(c_ptr), value :: env
    end function
    subroutine c_info(env, name, value) bind(c, name="envserver_info")
      import
      type(c_ptr), value :: env, name, value
    end subroutine
    subroutine c_picture(env, rgb, height, width, draw, state) bind(c, name="envserver_picture")
      import
      type(c_ptr), value :: env, rgb, draw, state
      integer(c_int), value :: height, width
    end subroutine
    subroutine c_box(env, role, name, values, dtype, axes, sizes, low, high, bounds) &
        bind(c, name="envserver_box")
      import
      type(c_ptr), value :: env, name, values
      integer(c_int), value :: role, dtype, axes, bounds
      integer(c_int), intent(in) :: sizes(*)
      real(c_double), intent(in) :: low, high
    end subroutine
    subroutine c_discrete(env, role, name, value, count) bind(c, name="envserver_discrete")
      import
      type(c_ptr), value :: env, name, value
      integer(c_int), value :: role, count
    end subroutine
    subroutine c_multi_discrete(env, role, name, values, length, counts) &
        bind(c, name="envserver_multi_discrete")
      import
      type(c_ptr), value :: env, name, values
      integer(c_int), value :: role, length
      integer(c_int), intent(in) :: counts(*)
    end subroutine
    subroutine c_multi_binary(env, role, name, values, length) &
        bind(c, name="envserver_multi_binary")
      import
      type(c_ptr), value :: env, name, values
      integer(c_int), value :: role, length
    end subroutine
  end interface

contains

  ! It is good until the next call.
  type(c_ptr) function c_string(text)
    character(*), intent(in), optional :: text
    character(:, kind=c_char), allocatable, target, save :: copy
    c_string = c_null_ptr
    if (.not. present(text)) return
    copy = trim(text) // c_null_char
    c_string = c_loc(copy)
  end function

  integer(c_int) function c_flag(flag)
    logical, intent(in), optional :: flag
    c_flag = 0
    if (present(flag)) c_flag = merge(1, 0, flag)
  end function

  subroutine envserver_connect()
    env = c_connect()
  end subroutine

  logical function envserver_reset(seed)
    integer(c_int64_t), intent(out) :: seed
    envserver_reset = c_reset(env, seed) /= 0
  end function

  logical function envserver_exchange(reward, terminated, truncated)
    real(c_double), intent(in) :: reward
    logical, intent(in), optional :: terminated, truncated
    envserver_exchange = c_exchange(env, reward, c_flag(terminated), c_flag(truncated)) /= 0
  end function

  subroutine envserver_fail(message)
    character(*), intent(in) :: message
    call c_fail(env, c_string(message))
  end subroutine

  real(c_double) function envserver_number(name, fallback)
    character(*), intent(in) :: name
    real(c_double), intent(in) :: fallback
    envserver_number = c_number(env, c_string(name), fallback)
  end function

  function envserver_text(name, fallback) result(text)
    character(*), intent(in) :: name, fallback
    character(:), allocatable :: text
    character(kind=c_char), pointer :: letters(:)
    type(c_ptr) :: found
    text = fallback
    found = c_text(env, c_string(name), c_null_ptr)
    if (.not. c_associated(found)) return
    call c_f_pointer(found, letters, [c_strlen(found)])
    text = transfer(letters, repeat(" ", size(letters)))
  end function

  integer function envserver_index()
    envserver_index = c_index(env)
  end function

  subroutine envserver_info(name, value)
    character(*), intent(in) :: name
    real(c_double), pointer, intent(in) :: value
    call c_info(env, c_string(name), c_loc(value))
  end subroutine

  ! Its shape is (3, width, height).
  subroutine envserver_picture(rgb)
    integer(c_int8_t), pointer, contiguous, intent(in) :: rgb(:, :, :)
    call c_picture(env, c_loc(rgb), size(rgb, 3), size(rgb, 2), c_null_ptr, c_null_ptr)
  end subroutine

  subroutine bind_box(role, name, values, dtype, sizes, low, high)
    integer(c_int), intent(in) :: role, dtype, sizes(:)
    character(*), intent(in), optional :: name
    type(c_ptr), intent(in) :: values
    real(c_double), intent(in) :: low, high
    integer(c_int), allocatable :: reversed(:)
    allocate(reversed(max(size(sizes), 1)), source=1)  ! A scalar becomes a Box of one number.
    reversed(:size(sizes)) = sizes(size(sizes):1:-1)
    call c_box(env, role, c_string(name), values, dtype, size(reversed), reversed, low, high, 1)
  end subroutine

  subroutine box_of_floats(role, values, low, high, name)
    integer(c_int), intent(in) :: role
    real(c_float), pointer, contiguous, intent(in) :: values(..)
    real(c_float), intent(in) :: low, high
    character(*), intent(in), optional :: name
    call bind_box(role, name, c_loc(values), 0, shape(values), dble(low), dble(high))
  end subroutine

  subroutine box_of_doubles(role, values, low, high, name)
    integer(c_int), intent(in) :: role
    real(c_double), pointer, contiguous, intent(in) :: values(..)
    real(c_double), intent(in) :: low, high
    character(*), intent(in), optional :: name
    call bind_box(role, name, c_loc(values), 1, shape(values), low, high)
  end subroutine

  subroutine envserver_discrete(role, value, count, name)
    integer(c_int), intent(in) :: role, count
    integer(c_int64_t), pointer, intent(in) :: value
    character(*), intent(in), optional :: name
    call c_discrete(env, role, c_string(name), c_loc(value), count)
  end subroutine

  subroutine envserver_multi_discrete(role, values, counts, name)
    integer(c_int64_t), pointer, contiguous, intent(in) :: values(:)
    integer(c_int), intent(in) :: role, counts(size(values))
    character(*), intent(in), optional :: name
    call c_multi_discrete(env, role, c_string(name), c_loc(values), size(values), counts)
  end subroutine

  subroutine envserver_multi_binary(role, values, name)
    integer(c_int), intent(in) :: role
    integer(c_int8_t), pointer, contiguous, intent(in) :: values(:)
    character(*), intent(in), optional :: name
    call c_multi_binary(env, role, c_string(name), c_loc(values), size(values))
  end subroutine

end module
