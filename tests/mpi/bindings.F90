! Each rank makes the same collectives through another of MPI's three bindings for Fortran.
#define COLLECTIVES \
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error); \
  call MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, comm, error); \
  call MPI_Barrier(comm, error); \
  sums = [rank + 0.5d0, 1d0]; \
  call MPI_Allreduce(MPI_IN_PLACE, sums, 2, MPI_DOUBLE_PRECISION, MPI_SUM, comm, error); \
  own = 10 * rank; \
  call MPI_Allgather(own, 1, MPI_INTEGER, gathered, 1, MPI_INTEGER, comm, error); \
  if (any(sums /= [4.5d0, 3d0]) .or. any(gathered /= [20, 10, 0])) error stop 3; \
  call MPI_Finalize(error)

subroutine with_header()
  implicit none
  include 'mpif.h'
  integer :: comm, rank, error, own(1), gathered(3)
  double precision :: sums(2)
  call MPI_Init(error)
  COLLECTIVES
end subroutine

subroutine with_module()
  use mpi
  implicit none
  integer :: comm, rank, error, own(1), gathered(3), provided
  double precision :: sums(2)
  call MPI_Init_thread(MPI_THREAD_FUNNELED, provided, error)
  COLLECTIVES
end subroutine

subroutine with_f08()
  use mpi_f08
  implicit none
  type(MPI_Comm) :: comm
  integer :: rank, error, own(1), gathered(3)
  double precision :: sums(2)
  call MPI_Init(error)
  COLLECTIVES
end subroutine

program bindings
  character(8) :: binding
  call get_command_argument(1, binding)
  if (binding == 'header') call with_header()
  if (binding == 'module') call with_module()
  if (binding == 'f08') call with_f08()
end program
