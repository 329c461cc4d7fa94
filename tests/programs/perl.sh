# shellcheck shell=bash
# Packages: perl
mkdir lib t
echo 'package Twice; sub of { 2 * shift } 1;' >lib/Twice.pm
echo 'use Test::More tests => 1; use Twice; is(Twice::of(21), 42);' >t/twice.t
echo 'use ExtUtils::MakeMaker; WriteMakefile(NAME => "Twice", VERSION => 1);' >Makefile.PL
perl Makefile.PL
make test | grep Result
perl -e 'print join(":", @INC), " ", scalar(getprotobyname("tcp")), "\n"'
