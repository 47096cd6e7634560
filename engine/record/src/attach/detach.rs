//! Gives a process the code of its files back. The stubs stay, since a thread may be in one.

use rocsys_ptrace::{Error, Target};
use rocsys_sort::DynSort;

use crate::instrument::Image;

pub fn restore(pid: u32, image: &Image) -> Result<(), Error> {
    let target = Target::open(pid)?;
    let (loaded, mut placements) = (target.modules()?, image.placements());
    // Forked children have those of their parents, and may have closed a library.
    placements.retain(|it| {
        let dynamic = it.library.module().map(|module| module.binary.layout().dynamic);
        loaded.iter().any(|module| (module.bias, Some(module.dynamic)) == (it.bias, dynamic))
    });
    placements.dyn_sort_by_key(|it| (it.bias, it.library.number));
    placements.dedup_by_key(|it| (it.bias, it.library.number));
    let linked =
        Vec::from_iter(placements.iter().filter_map(|it| Some((it.bias, it.link()?.patches))));
    let hooks = image
        .hooks
        .get()
        .into_iter()
        .flatten()
        .map(|(bias, patch)| (*bias, std::slice::from_ref(patch)));
    let all =
        Vec::from_iter(linked.iter().map(|(bias, patches)| (*bias, &patches[..])).chain(hooks));
    let results = target.stop()?.restore(&all);
    results
        .into_iter()
        .filter(|result| !matches!(result, Err(Error::CodeDiffers { .. } | Error::Read { .. })))
        .collect()
}
