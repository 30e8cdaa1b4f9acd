//! The schedules that are worth ranking.

use super::settle::WIDEST;
use super::{Chain, can_split};
use crate::gemm::{Arranged, Arrangement, Halos};
use convoy_bundle::Gpu;
use convoy_semantics::{ChainLayer, ConvolutionChain};
use itertools::{Itertools, iproduct, izip};
use num_integer::gcd;

/// Tile M, and the warpgroups that share it.
const SHAPES: [(usize, usize); 5] = [(384, 3), (256, 2), (192, 3), (128, 2), (64, 1)];

pub fn schedules(problem: &ConvolutionChain, arranged: &[Arranged], arrangement: Arrangement) -> Vec<Chain> {
    let count = arranged.len();
    let base = Chain {
        fold: arrangement.fold,
        pack: Some(arrangement.pack).filter(|&pack| pack > 1),
        ..Chain::default()
    };
    let can_accumulate = problem.layers[count - 1].source == Some(count - 2);
    let slabs = iproduct!([true, false], [32, 64, 96, 128, 192, 256].into_iter().rev())
        .filter(|&(accumulate, _)| can_accumulate || !accumulate)
        .map(|(accumulate, tile_n)| (Chain { tile_n, accumulate, ..base }, accumulate))
        .map(|(it, accumulate)| (it, (accumulate, it.widths(problem, arranged))))
        .unique_by(|(_, widths)| widths.clone())
        .collect_vec();

    // As many resident filters as may fit, and one fewer, which leaves more room for stages.
    let bytes = arranged.iter().rev().map(|it| it.gemm.operand_types()[1].bytes());
    let totals = bytes
        .scan(0_usize, |total, bytes| Some(std::mem::replace(total, total.saturating_add(bytes)) + bytes));
    let fitting = totals.take_while(|&total| total < Gpu::H100.shared_bytes * 3 / 4).count();
    let resident = [fitting, fitting.saturating_sub(1), 0].into_iter().dedup().collect_vec();

    let sweeps = &arranged[0].gemm.sweeps;
    let has_one_image = problem.layers[1..].iter().all(|layer| layer.source.is_some());
    let mut all = Vec::new();
    for ((tile_m, cooperative), (slabs, (accumulate, widths))) in iproduct!(SHAPES, &slabs) {
        let held = if *accumulate { widths[count - 2] + widths[count - 1] } else { 0 };
        let widest = widths.iter().fold(held, |widest, &width| widest.max(width));
        // The smallest tile stays, so that a refusal has a reason.
        if tile_m > 64
            && crate::gemm::warpgroups::validate_accumulator([tile_m / cooperative, widest], cooperative)
                .is_err()
        {
            continue;
        }
        // With a residual in registers too, the widest slab spills on its way to shared memory.
        let spills = |(at, layer): (usize, &ChainLayer)| {
            widths[at] == WIDEST && layer.residual.is_some() && problem.readers(at).next().is_some()
        };
        if problem.layers.iter().enumerate().any(spills) {
            continue;
        }
        let dims = Halos::dims_within(sweeps, tile_m);
        let shares =
            has_one_image && sweeps.iter().rev().take(dims).any(|sweep| sweep.reach() >= sweep.stride);
        let shaped = Chain { tile_m, cooperative: Some(cooperative).filter(|&count| count > 1), ..*slabs };
        for (&resident, halo) in
            iproduct!(&resident, [shares.then_some(dims), None].into_iter().dedup().collect_vec())
        {
            all.push(Chain { resident_filters: Some(resident).filter(|&count| count > 0), halo, ..shaped });
        }
        let counts = izip!(arranged, widths).map(|(it, width)| it.gemm.groups * it.gemm.n().div_ceil(*width));
        let split_n = counts.reduce(gcd).filter(|&parts| parts > 1 && can_split(problem));
        all.extend(split_n.map(|_| Chain { split_n, ..shaped }));
    }
    all
}
