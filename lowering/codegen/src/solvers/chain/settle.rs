//! From a schedule to its layers' tiles, and to the stages that then fit.

use super::kernel::ChainKernel;
use super::layer::{Kept, Layer, Product};
use super::pointwise::Pointwise;
use super::{Chain, can_split};
use crate::gemm::{Arranged, Halos, Sink, Tiling, warpgroups};
use crate::solvers::hopper::HopperKernel;
use crate::target::Machine;
use anyhow::{Context, Result, ensure};
use convoy_bundle::{Gpu, PIECE};
use convoy_semantics::{ConvolutionChain, ImplicitGemm};
use convoy_tile::Atom;
use itertools::{Itertools, izip};

/// More than this only lengthen the start of a kernel.
const MOST_STAGES: usize = 16;
/// The most columns of an accumulator.
pub(super) const WIDEST: usize = 256;

impl Chain {
    /// The columns in a slab of each layer.
    pub(super) fn widths(&self, problem: &ConvolutionChain, arranged: &[Arranged]) -> Vec<usize> {
        let width = |(position, Arranged { gemm, .. }): (usize, &Arranged)| {
            let is_whole = self.accumulate && position + 1 == arranged.len();
            let [even] = warpgroups::widths(gemm, [if is_whole { WIDEST } else { self.tile_n }])[..] else {
                unreachable!("a limit gives a width")
            };
            // A `wgmma` takes 32 bytes of K.
            let is_kept = problem.readers(position).next().is_some();
            even.next_multiple_of(if is_kept { 32 / gemm.result_type().element.bytes() } else { 1 })
        };
        let mut widths = arranged.iter().enumerate().map(width).collect_vec();
        // A residual is computed in the slabs of the layer that takes it.
        for (position, layer) in problem.layers.iter().enumerate().rev() {
            layer.residual.inspect(|residual| widths[residual.layer] = widths[position]);
        }
        widths
    }

    /// The kernel for a chain's GEMMs, or why there is none.
    pub(super) fn kernel(
        &self,
        problem: &ConvolutionChain,
        arranged: &[Arranged],
        machine: &Machine,
    ) -> Result<ChainKernel> {
        let cooperative = self.cooperative.unwrap_or(1);
        let count = arranged.len();
        let resident = self.resident_filters.unwrap_or(0);
        self.validate_settings(problem)?;
        let mut layers = Vec::<Layer>::new();
        for (position, layer, Arranged { gemm, .. }, n) in
            izip!(0.., &problem.layers, arranged, self.widths(problem, arranged))
        {
            warpgroups::validate_tile(gemm, [self.tile_m, n], cooperative)?;
            let atom = warpgroups::atom(gemm.element, machine)?;
            let is_resident = position + resident >= count;
            let product = match layer.source {
                None => Product::Gathered(self.gathered(gemm, n, atom, is_resident)?),
                Some(source) => {
                    let from = &layers[source];
                    let kept = from.kept.expect("a layer that is read is kept");
                    let gemm = ImplicitGemm { channels: from.slabs() * from.tiling().n, ..gemm.clone() };
                    let tiling = Tiling { gemm, m: self.tile_m, n, k: kept.k, cluster: None };
                    tiling.validate()?;
                    let sink = Sink::new(&tiling, &[]);
                    let run = kept.slabs * kept.chunks;
                    Product::Pointwise(Pointwise { tiling, sink, atom, source, run, is_resident, stages: 1 })
                }
            };
            let mut layer = Layer { product, kept: None, residual: layer.residual };
            if let Some(residual) = layer.residual {
                let groups = [&layers[residual.layer], &layer].map(|it| it.tiling().gemm.groups);
                ensure!(groups[0] == groups[1], "hands a result on to an epilogue only in the same groups");
                layer.sink_mut().epilogue.held = vec![residual.operand - 2];
            }
            layer.staging(cooperative).validate()?;
            if problem.readers(position).next().is_some() {
                layer.kept = Some(self.kept(&layer, self.accumulate && position + 2 == count)?);
            }
            layers.push(layer);
        }
        let split_n = self.split_n.unwrap_or(1);
        for slabs in layers.iter().map(Layer::slabs) {
            ensure!(
                slabs.is_multiple_of(split_n),
                "split_n is {split_n}, but must divide a layer's {slabs} slabs"
            );
        }
        let mut kernel = ChainKernel { layers, cooperative, split_n, accumulates: self.accumulate };
        self.validate_registers(&kernel)?;
        self.deal_stages(&mut kernel)?;
        Ok(kernel)
    }

    fn validate_settings(&self, problem: &ConvolutionChain) -> Result<()> {
        let Self { tile_n, cooperative, resident_filters, stages, .. } = *self;
        let count = problem.layers.len();
        ensure!((1..=3).contains(&cooperative.unwrap_or(1)), "cooperative must be 1, 2 or 3");
        ensure!(
            (32..=WIDEST).contains(&tile_n) && tile_n.is_multiple_of(32),
            "tile_n is {tile_n}, but must be a multiple of 32 up to {WIDEST}"
        );
        ensure!(resident_filters.unwrap_or(0) <= count, "resident_filters is more than its {count} layers");
        ensure!((2..=MOST_STAGES).contains(&stages.unwrap_or(2)), "stages must be from 2 to {MOST_STAGES}");
        ensure!(
            !self.accumulate || problem.layers[count - 1].source == Some(count - 2),
            "accumulate needs the last layer to read the one before it"
        );
        ensure!(
            !self.accumulate || problem.layers[count - 1].residual.is_none(),
            "accumulate needs the last layer's epilogue to read no other layer"
        );
        if self.split_n.is_some_and(|parts| parts > 1) {
            ensure!(can_split(problem), "split_n needs every layer to read an image");
            ensure!(resident_filters.unwrap_or(0) == 0, "split_n takes no resident filters");
        }
        // Halo tiles number the windows in their own way.
        let images = problem.layers.iter().filter(|layer| layer.source.is_none()).count();
        ensure!(self.halo.is_none() || images == 1, "halo needs just one layer to read an image");
        Ok(())
    }

    fn gathered(&self, gemm: &ImplicitGemm, n: usize, atom: Atom, is_resident: bool) -> Result<HopperKernel> {
        let all = gemm.sweeps.len();
        if let Some(dims) = self.halo {
            ensure!(
                (1..=all).contains(&dims),
                "halo is {dims}, but the GEMM has windows along {all} dimensions"
            );
        }
        Tiling::validate_reach(&gemm.sweeps)?;
        let k = warpgroups::tile_k(gemm, None)?;
        let mut tiling = Tiling { gemm: gemm.clone(), m: self.tile_m, n, k, cluster: None };
        let halos =
            self.halo.or(is_resident.then_some(0)).map(|dims| Halos::new(&mut tiling, dims)).transpose()?;
        tiling.validate()?;
        let sink = Sink::new(&tiling, &[]);
        let cooperative = self.cooperative.unwrap_or(1);
        let kernel = HopperKernel {
            tiling,
            halos,
            is_resident,
            sink,
            atom,
            prologue: None,
            promotion: None,
            cooperative,
            ping_pong: 1,
            stages: 2,
        };
        kernel.tiling.validate_tma(kernel.buffers()[0].rows)?;
        Ok(kernel)
    }

    /// The buffer for all of a layer's slabs, or for one at a time.
    fn kept(&self, layer: &Layer, is_passing: bool) -> Result<Kept> {
        let tiling = layer.tiling();
        let element = tiling.gemm.result_type().element;
        let filters = tiling.gemm.filters;
        ensure!(
            (filters * element.bytes()).is_multiple_of(PIECE),
            "hands on only multiples of {PIECE} bytes in each group, not {filters} channels of {element}"
        );
        let k = (1 << (tiling.n * element.bytes()).trailing_zeros().min(7)) / element.bytes();
        let slabs = if is_passing { 1 } else { layer.slabs() };
        Ok(Kept { k, chunks: tiling.n / k, slabs, rows: tiling.m / self.cooperative.unwrap_or(1) })
    }

    fn validate_registers(&self, kernel: &ChainKernel) -> Result<()> {
        // A held residual is packed, and so counts as fewer columns of an accumulator.
        let columns = |layer: &Layer| {
            let held = layer.residual.map(|it| kernel.layers[it.layer].tiling().gemm.result_type().element);
            layer.tiling().n * (4 + held.map_or(0, |element| element.bytes())) / 4
        };
        let mut widths = kernel.layers.iter().map(columns).collect_vec();
        if let Some(last) = kernel.accumulating() {
            let filters = last.tiling().gemm.filters;
            ensure!(last.slabs() == 1, "accumulate takes {WIDEST} filters at most, not {filters}");
            // A residual's own sums are smaller than those that take it.
            widths[kernel.layers.len() - 2] += last.tiling().n;
        }
        let rows = self.tile_m / kernel.cooperative;
        widths
            .into_iter()
            .try_for_each(|columns| warpgroups::validate_accumulator([rows, columns], kernel.cooperative))
    }

    /// Gives each pipeline two stages, and then one more to whichever looks least far ahead, while they fit.
    fn deal_stages(&self, kernel: &mut ChainKernel) -> Result<()> {
        let layers = &kernel.layers;
        let memory = layers.iter().map(Layer::memory).collect_vec();
        let runs = layers.iter().map(Layer::run_of_stages).collect_vec();
        let mut stages = runs.iter().map(|run| if run.is_some() { 2 } else { 1 }).collect_vec();
        let staging = layers.iter().map(|layer| layer.staging(kernel.cooperative).bytes()).max().unwrap_or(0);
        let own = izip!(&memory, &stages).map(|([stage, fixed], count)| stage * count + fixed);
        let needed = own.sum::<usize>() + 4 * kernel.cooperative * staging;
        let limit = Gpu::H100.shared_bytes;
        let mut room = limit
            .checked_sub(needed)
            .with_context(|| format!("needs {needed} bytes of shared memory, but has {limit}"))?;

        // An image comes from further away than a filter, which stays in the cache.
        let wanted = |at: usize| {
            runs[at].map(|run| if matches!(layers[at].product, Product::Gathered(_)) { 2 * run } else { run })
        };
        let most = self.stages.unwrap_or(MOST_STAGES);
        loop {
            let open = (0..layers.len()).filter(|&at| stages[at] < most && memory[at][0] <= room);
            let leads = open.filter_map(|at| Some((at, stages[at] as f64 / wanted(at)?.min(most) as f64)));
            let Some((at, _)) = leads.min_by(|a, b| a.1.total_cmp(&b.1)) else { break };
            stages[at] += 1;
            room -= memory[at][0];
        }
        izip!(&mut kernel.layers, stages).for_each(|(layer, stages)| layer.set_stages(stages));
        Ok(())
    }
}
