# shellcheck shell=bash
# Packages: gfortran
cat >product.f90 <<'END'
program product
  integer :: a(2, 2) = reshape([1, 2, 3, 4], [2, 2])
  open(10, status="scratch")
  write(10, *) matmul(a, a)
  rewind(10)
  read(10, *) a
  print *, a
end program
END
gfortran product.f90 -o product
./product
