//! Stands in for the collector and the guest: plans a module and maps stubs that count.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use rocsys_abi::ring::PAGE;
use rocsys_patch::{Binary, Linked, Linker};
use rocsys_ptrace::{Installed, Module, Stopped, Target};

use crate::program::{call, word_at};

pub struct Stubs {
    pub bias: u64,
    pub linked: Linked,
    pub functions: usize,
    address: u64,
    counter: u64,
}

impl Stubs {
    pub fn of_executable(target: &Target) -> Self {
        Self::map(target, &target.modules().unwrap()[0])
    }

    pub fn map(target: &Target, module: &Module) -> Self {
        let process = format!("/proc/{}", target.pid());
        let bytes = fs::read(&module.name).or_else(|_| fs::read(format!("{process}/exe")));
        let binary = Binary::new(String::new(), Box::new(bytes.unwrap()), &()).unwrap();
        let functions = binary.plan().functions();
        let ids = vec![Some(1); functions.len()];
        let linker = Linker::new(binary.plan(), &ids);
        let (bias, size) = (module.bias, linker.region_size() as u64);
        let address = call(target, c"map_near", &[bias, size + PAGE as u64]).unwrap();
        let linked = linker.link(address, bias);
        assert!(address != 0 && linked.out_of_reach.is_empty());

        // pushfq; lock inc qword [counter]; popfq; ret 136
        let distance = (size as u32 - 9).to_le_bytes();
        let routine = [&[0x9c, 0xf0, 0x48, 0xff, 0x05][..], &distance, &[0x9d, 0xc2, 136, 0]];
        let memory = File::options().write(true).open(format!("{process}/mem")).unwrap();
        memory.write_all_at(&linked.region, address).unwrap();
        memory.write_all_at(&routine.concat(), address).unwrap();
        let functions = functions.iter().filter(|function| function.flaw().is_none()).count();
        Self { bias, linked, functions, address, counter: address + size }
    }

    pub fn installed(&self) -> Installed<'_> {
        let Linked { region, patches, .. } = &self.linked;
        Installed { bias: self.bias, region_address: self.address, region, patches }
    }

    pub fn install(&self, stopped: &Stopped) {
        stopped.install(&[self.installed()]).remove(0).unwrap();
    }

    pub fn restore(&self, stopped: &Stopped) {
        stopped.restore(&[(self.bias, &self.linked.patches)]).remove(0).unwrap();
    }

    /// How many probes have run.
    pub fn count(&self, target: &Target) -> u64 {
        word_at(target, self.counter)
    }

    /// The code from the first patch to the last.
    pub fn code(&self, target: &Target) -> Vec<u8> {
        let patches = &self.linked.patches;
        let (first, last) = (patches[0].address, patches[patches.len() - 1].address);
        let mut bytes = vec![0; (last - first) as usize + 5];
        target.read(self.bias + u64::from(first), &mut bytes).unwrap();
        bytes
    }
}
