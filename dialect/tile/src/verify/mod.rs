//! Refusing kernels that no GPU could run. What depends on the order of events is left to the simulator.

mod declarations;
mod fp8;
mod handover;
mod ops;
mod prologue;

use crate::{Fault, Grid, Kernel, Role, RoleKind, Site, TileOp};
use anyhow::{Result, bail, ensure};
use convoy_bundle::Gpu;
use itertools::Itertools;

/// Every count and coordinate is below this, so that kernels can compute in `i32`.
const LARGEST: usize = i32::MAX as usize;
/// The threads that a multiprocessor holds.
const RESIDENT_THREADS: usize = 2048;

impl Kernel {
    /// Checks the kernel. Everything else in this crate, and the lowering, assumes that this has passed.
    pub fn verify(&self) -> Result<(), Fault> {
        self.roles.iter().try_for_each(|role| role.site.blame(verify_warps(role)))?;
        Site(0).blame(self.verify_header())?;
        self.roles.iter().try_for_each(|role| role.site.blame(self.verify_registers(role)))?;
        self.verify_declarations()?;
        self.roles.iter().try_for_each(|role| ops::verify(self, role))?;
        Site(0).blame(self.fits(&Gpu::H100))
    }

    /// Whether it has warp roles, and with them Hopper's own instructions.
    pub fn needs_hopper(&self) -> bool {
        self.roles.len() > 1
    }

    /// Whether it reads f32 as TF32.
    pub fn uses_tf32(&self) -> bool {
        self.ops().any(|op| matches!(op, TileOp::Mma(mma) if self.atom(mma).is_ok_and(|atom| atom.is_tf32)))
    }

    /// Refuses a kernel that needs more shared memory than a GPU has.
    pub fn fits(&self, gpu: &Gpu) -> Result<()> {
        let needed = self.shared_memory().bytes;
        ensure!(
            needed <= gpu.shared_bytes,
            "needs {needed} bytes of shared memory, but has {}",
            gpu.shared_bytes
        );
        Ok(())
    }

    fn verify_header(&self) -> Result<()> {
        let is_word = self.family.starts_with(|first: char| first.is_ascii_alphabetic())
            && self.family.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
        ensure!(is_word, "its name must be a word of letters, digits and '_'");
        let Grid { blocks, persistent, cluster, occupancy } = self.grid;
        ensure!((1..1 << 30).contains(&blocks), "has {blocks} blocks, but needs 1 to 2^30");
        ensure!((1..=32).contains(&occupancy), "occupancy is {occupancy}, but must be in 1..=32");
        ensure!(persistent.is_none() || cluster.is_none(), "a grid of clusters is not persistent");
        for multiple in persistent.into_iter().chain(cluster) {
            ensure!(
                blocks.is_multiple_of(multiple),
                "has {blocks} blocks, which is no multiple of {multiple}"
            );
        }
        match &self.roles.iter().map(|role| role.kind).collect_vec()[..] {
            [RoleKind::Producer, RoleKind::Consumer(_)] => {
                ensure!(occupancy == 1, "a kernel with a producer has its multiprocessor to itself");
            }
            [RoleKind::Block(_)] => ensure!(cluster.is_none(), "a cluster needs a producer and a consumer"),
            _ => bail!("needs a producer and then a consumer, or else one block role"),
        }
        let threads = occupancy * self.threads();
        ensure!(
            threads <= RESIDENT_THREADS,
            "its occupancy makes {threads} threads, but a multiprocessor holds {RESIDENT_THREADS}"
        );
        let largest = Gpu::H100.cluster;
        ensure!(
            cluster.is_none_or(|size| (2..=largest).contains(&size)),
            "a cluster has 2 to {largest} blocks"
        );
        let mut tensors = self.tensors.iter().chain(&self.transients);
        ensure!(tensors.all(|(_, ty)| ty.count() > 0), "needs tensors that are not empty");
        let sends = self.ops().filter(|op| matches!(op, TileOp::Send { .. })).count();
        ensure!(sends <= 1, "has one inbox, and so one tile.send at most");
        Ok(())
    }

    /// The registers that each thread of a role has.
    fn registers(&self, role: &Role) -> usize {
        role.registers.unwrap_or(self.initial_registers())
    }

    fn initial_registers(&self) -> usize {
        (Gpu::H100.registers / self.threads() / 8 * 8).min(255)
    }

    fn verify_registers(&self, role: &Role) -> Result<()> {
        let Some(count) = role.registers else { return Ok(()) };
        let initial = self.initial_registers();
        ensure!(self.needs_hopper(), "only a producer and a consumer can trade registers");
        ensure!(initial < 255, "every thread has all the registers that it can use");
        let range = if role.kind == RoleKind::Producer { 24..=initial } else { initial..=256 };
        ensure!(
            range.contains(&count) && count.is_multiple_of(8),
            "registers is {count}, but must be a multiple of 8 in {range:?}"
        );
        let each = self.roles.iter().map(|role| 32 * role.kind.warps() * self.registers(role).min(1 << 16));
        let needed: usize = each.sum();
        let held = initial * self.threads();
        ensure!(needed <= held, "the roles would have {needed} registers, but the block has {held}");
        Ok(())
    }
}

fn verify_warps(role: &Role) -> Result<()> {
    match role.kind {
        RoleKind::Producer => {}
        RoleKind::Consumer(_) => ensure!(role.kind.agents() <= 3, "a consumer has 1 to 3 warpgroups"),
        RoleKind::Block(warps) => {
            let is_valid = warps.iter().all(|count| count.is_power_of_two() && *count <= 8);
            ensure!(is_valid && role.kind.warps() <= 8, "a block has 1, 2, 4 or 8 warps");
        }
    }
    Ok(())
}
