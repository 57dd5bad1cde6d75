! A rod loses heat to the air. A heater at its left end is to hold its middle at a set temperature.
! The solver owns its loop, and asks for the heater's power after every 20 of its own steps.
!
!   sdk=$(envserver --sdk-path)
!   gfortran -O2 $sdk/envserver.f90 $sdk/envserver.c heat.f90 -o heat
!   agentclient train --exec ./heat --steps 100000
program heat
  use, intrinsic :: iso_fortran_env, only: int64, real64
  use envserver
  implicit none
  integer, parameter :: cells = 9
  real, target :: sensors(4), power(1)
  real :: rod(cells), goal, loss
  integer(int64) :: seed
  integer :: step, substep

  call envserver_connect()
  loss = real(envserver_number("loss", 0.01_real64))
  call envserver_box(envserver_observation, sensors, -1.0, 10.0)
  call envserver_box(envserver_action, power, -1.0, 1.0)

  do while (envserver_reset(seed))
    goal = 0.3 + 0.6 * real(modulo(seed, 1000_int64)) / 1000
    rod = 0
    do step = 0, 50
      sensors = [rod(1), rod(5), rod(cells), goal]
      if (.not. envserver_exchange(-abs(real(rod(5) - goal, real64)), truncated=step == 50)) exit
      do substep = 1, 20
        rod = rod + 0.4 * ([rod(1), rod(:cells - 1)] - 2 * rod + [rod(2:), rod(cells)]) - loss * rod
        rod(1) = rod(1) + 0.1 * (1 + max(-1.0, min(power(1), 1.0)))
      end do
    end do
  end do
end program
