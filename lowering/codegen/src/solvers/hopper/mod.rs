//! Implicit GEMMs on Hopper, with TMA and `wgmma`.

mod cost;
mod kernel;
mod space;

use crate::gemm::{
    Arranged, Arrangement, GemmSolver, Halos, Prologue, Promotion, Sink, Tiling, box_width, warpgroups,
};
use crate::target::Machine;
use anyhow::{Result, ensure};
use convoy_bundle::Gpu;
use convoy_semantics::{ColumnReduction, Convolution, ElementType, ImplicitGemm};
use convoy_tile::Atom;
pub(super) use cost::main_loop;
pub(super) use kernel::HopperKernel;
use serde::{Deserialize, Serialize};

/// A schedule. `docs/schedules.md` describes the settings.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hopper {
    #[serde(alias = "rows")]
    tile_m: usize,
    #[serde(alias = "columns")]
    tile_n: usize,
    #[serde(alias = "depth", default, skip_serializing_if = "Option::is_none")]
    tile_k_bytes: Option<usize>,
    /// The warpgroups that share a tile.
    #[serde(alias = "team", default, skip_serializing_if = "Option::is_none")]
    cooperative: Option<usize>,
    /// The warpgroups that take tiles in turns.
    #[serde(alias = "turns", default, skip_serializing_if = "Option::is_none")]
    ping_pong: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    stages: Option<usize>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    fold: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    merge: bool,
    /// Each block keeps its columns of the filter in shared memory, and loads the image in halo tiles.
    #[serde(alias = "resident", default, skip_serializing_if = "std::ops::Not::not")]
    resident_filter: bool,
    /// The innermost dimensions whose taps share a halo tile.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    halo: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pack: Option<usize>,
    #[serde(alias = "parts", default, skip_serializing_if = "Option::is_none")]
    split_k: Option<usize>,
    /// The blocks that have a tile's parts are a cluster, and add them among themselves.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    cluster: bool,
}

impl Hopper {
    /// The warpgroups that share a tile, and those that take turns.
    fn warpgroups(&self, gemm: &ImplicitGemm) -> Result<[usize; 2]> {
        let Self { tile_m, tile_n, .. } = *self;
        let [cooperative, ping_pong] = [self.cooperative, self.ping_pong].map(|count| count.unwrap_or(1));
        ensure!(
            cooperative.min(ping_pong) == 1 && cooperative.max(ping_pong) <= 3,
            "either cooperative or ping_pong may be 2 or 3, and the other must be 1"
        );
        warpgroups::validate_tile(gemm, [tile_m, tile_n], cooperative)?;
        warpgroups::validate_accumulator([tile_m / cooperative, tile_n], cooperative * ping_pong)?;
        Ok([cooperative, ping_pong])
    }

    /// The halo tiles, for which the tiling gets windows on the padding.
    fn halos(&self, tiling: &mut Tiling) -> Result<Option<Halos>> {
        let all = tiling.gemm.sweeps.len();
        if let Some(dims) = self.halo {
            ensure!(
                (1..=all).contains(&dims),
                "halo is {dims}, but the GEMM has windows along {all} dimensions"
            );
        }
        self.halo.or(self.resident_filter.then_some(all)).map(|dims| Halos::new(tiling, dims)).transpose()
    }

    /// The blocks of a cluster.
    fn cluster(&self, gemm: &ImplicitGemm) -> Result<Option<usize>> {
        let parts = self.split_k.unwrap_or(1);
        let largest = Gpu::H100.cluster;
        if self.cluster {
            ensure!(self.ping_pong.unwrap_or(1) == 1, "a cluster has one tile, and so takes no ping_pong");
            ensure!(
                (2..=largest).contains(&parts),
                "a cluster takes a split_k of 2 to {largest}, not {parts}"
            );
            ensure!(gemm.phases() == 1, "a cluster takes a strided input gradient only with merge");
        }
        Ok(self.cluster.then_some(parts))
    }
}

impl GemmSolver for Hopper {
    const FAMILY: &str = "hopper";
    type Kernel = HopperKernel;

    fn is_ahead_of_cudnn(_: &Convolution, _: &Machine) -> bool {
        true
    }

    fn atom(element: ElementType, machine: &Machine) -> Result<Atom> {
        warpgroups::any_atom(element, machine)
    }

    fn space(gemm: &ImplicitGemm, arrangement: Arrangement, _: &Machine) -> Vec<Self> {
        space::schedules(gemm, arrangement)
    }

    fn arrange(&self, problem: &Convolution, atom: Atom, constant_filter: bool) -> Result<Arranged> {
        let transposes = atom.transposes && !constant_filter && self.tile_n.is_multiple_of(16);
        let arrangement =
            Arrangement { fold: self.fold, merge: self.merge, pack: self.pack.unwrap_or(1), transposes };
        Arranged::with_span(problem, arrangement, |channels| span(channels, box_width(self.tile_n)))
    }

    fn split_k(&self, gemm: &ImplicitGemm) -> Result<[usize; 2]> {
        Ok([
            self.split_k.filter(|_| !self.cluster).unwrap_or(1),
            warpgroups::tile_k(gemm, self.tile_k_bytes)?,
        ])
    }

    fn on_gemm(&self) -> Self {
        Self {
            fold: false,
            merge: false,
            pack: None,
            split_k: self.split_k.filter(|_| self.cluster),
            ..*self
        }
    }

    fn kernel(
        &self,
        gemm: &ImplicitGemm,
        reductions: &[ColumnReduction],
        atom: Atom,
    ) -> Result<HopperKernel> {
        let [cooperative, ping_pong] = self.warpgroups(gemm)?;
        Tiling::validate_reach(&gemm.sweeps)?;
        let mut tiling = Tiling {
            gemm: gemm.clone(),
            m: self.tile_m,
            n: self.tile_n,
            k: warpgroups::tile_k(gemm, self.tile_k_bytes)?,
            cluster: self.cluster(gemm)?,
        };
        let halos = self.halos(&mut tiling)?;
        tiling.validate()?;
        let sink = Sink::new(&tiling, reductions);
        ensure!(reductions.is_empty() || !self.cluster, "a cluster takes no reductions");

        let shape = [self.tile_m / cooperative, self.tile_n];
        let promotion =
            if atom.promotes { Promotion::of(&tiling, shape, cooperative * ping_pong)? } else { None };
        let is_resident = self.resident_filter;
        let mut kernel = HopperKernel {
            tiling,
            halos,
            is_resident,
            sink,
            atom,
            prologue: None,
            promotion,
            cooperative,
            ping_pong,
            stages: 0,
        };
        Sink::validate_reductions(kernel.staging())?;
        kernel.staging().validate()?;
        kernel.tiling.validate_tma(kernel.buffers()[0].rows)?;
        kernel.stages = warpgroups::stages(self.stages, kernel.room_for_stages(), kernel.most_steps())?;
        Ok(kernel)
    }

    fn with_prologue(kernel: HopperKernel, prologue: &Prologue) -> Result<HopperKernel> {
        Ok(HopperKernel { prologue: Some(prologue.clone()), ..kernel })
    }

    fn resolved(&self, kernel: &HopperKernel) -> Self {
        Self {
            tile_k_bytes: Some(kernel.tiling.k_bytes()),
            cooperative: Some(kernel.cooperative),
            ping_pong: Some(kernel.ping_pong),
            stages: Some(kernel.stages),
            ..*self
        }
    }
}

/// In a filter gradient, the columns for each tap: whole TMA boxes, of this width unless the channels are few.
fn span(channels: usize, width: usize) -> usize {
    channels.next_multiple_of(if channels > 32 { width } else { 16 })
}
