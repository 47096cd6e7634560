FC = gfortran

# The module is compiled with the program, since each compiler has its own format for modules.
heat: heat.f90
	$(FC) -O2 -o $@ $(shell pkg-config --variable=includedir rocsys)/rocsys.f90 $< $(shell pkg-config --libs rocsys)
