//! `librocsys.so`: the functions of `rocsys.h`, and those of upstream's libraries.

mod components;
mod error;
mod kokkos;
mod native;
mod rocm;
mod session;
mod text;
mod upstream;

/// Looking for the guest is not safe in a signal handler, so it is done before any region.
#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = {
    extern "C" fn start() {
        let _ = session::ON_CONNECT.set(upstream::bind_callbacks);
        session::connect();
    }
    start
};
