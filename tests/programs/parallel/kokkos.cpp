// One of each thing that Kokkos tells its tools.
#include <Kokkos_Core.hpp>
#include <Kokkos_Profiling_ProfileSection.hpp>
#include <cstdio>

int main(int count, char **words) {
    Kokkos::initialize(count, words);
    {
        Kokkos::Tools::declareMetadata("mesh", "small");
        Kokkos::View<double *> a("a", 1000);
        Kokkos::Profiling::pushRegion("solve");
        {
            Kokkos::View<double *> b("b", 1000);
            for (int step = 0; step < 3; step++) Kokkos::parallel_for("fill", 1000, KOKKOS_LAMBDA(int i) { a(i) = i; });
            Kokkos::deep_copy(b, a);
        }
        double sum = 0;
        Kokkos::parallel_reduce("add", 1000, KOKKOS_LAMBDA(int i, double &part) { part += a(i); }, sum);
        Kokkos::Profiling::popRegion();
        Kokkos::Profiling::ProfilingSection section("section");
        section.start();
        Kokkos::parallel_scan("prefix", 1000, KOKKOS_LAMBDA(int i, double &part, bool) { part += a(i); });
        section.stop();
        Kokkos::Profiling::markEvent("done");
        std::printf("%g\n", sum);
    }
    Kokkos::finalize();
}
