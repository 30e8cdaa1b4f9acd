//! The schedules that are worth ranking.

use super::Hopper;
use super::exchange::{LARGEST_CLUSTER, resident_clusters};
use crate::gemm::{Arranged, Arrangement, Form, Product};
use crate::roofline::MULTIPROCESSORS;
use convoy_semantics::Convolution;
use itertools::{Itertools, iproduct};

/// Rows, and the warpgroups in a team and in turns.
const SHAPES: [(usize, usize, usize); 12] = [
    (64, 1, 2),
    (64, 1, 3),
    (128, 1, 2),
    (128, 1, 3),
    (128, 2, 1),
    (192, 1, 2),
    (192, 3, 1),
    (256, 1, 2),
    (256, 2, 1),
    (384, 3, 1),
    (512, 1, 2),
    (512, 2, 1),
];

/// Clusters save a launch but leave some multiprocessors idle, which costs more in a main loop of more steps than this.
const CLUSTER_STEPS: usize = 24;

pub fn schedules(problem: &Convolution) -> Vec<Hopper> {
    let unless_one = |count: usize| (count > 1).then_some(count);
    let mut all = Vec::new();
    for arrangement in Arranged::space(problem) {
        let Ok(Arranged { product, .. }) =
            Arranged::new(problem, Arrangement { span_multiple: 16, ..arrangement })
        else {
            continue;
        };
        let base = Hopper {
            fold: arrangement.fold,
            merge: arrangement.merge,
            pack: unless_one(arrangement.pack),
            ..Hopper::default()
        };
        let tiles = |rows, columns| {
            product.rows().div_ceil(rows) * product.columns().div_ceil(columns) * product.groups
        };
        // Up to this many parts, with none of them empty.
        let chunks = (product.depth() * product.element.bytes()).div_ceil(128);
        let parts = |most: usize| unless_one(chunks.div_ceil(chunks.div_ceil(most.max(1))));
        for ((rows, team, turns), columns) in iproduct!(SHAPES, widths(&product)) {
            let whole = Hopper { rows, columns, team: unless_one(team), turns: unless_one(turns), ..base };
            let tiles = tiles(rows, columns);
            let parts = parts(MULTIPROCESSORS / tiles);
            all.push(whole);
            all.extend(parts.map(|_| Hopper { parts, ..whole }));
            // A block with one tile gains nothing by keeping the filter, unless bands come with that.
            if tiles > MULTIPROCESSORS || product.taps() > 1 {
                all.push(Hopper { resident: true, ..whole });
            }
        }
        let taps = if product.form == Form::Correlate { 1 } else { product.taps() };
        for (team, columns) in iproduct!([1, 2], widths(&product)) {
            let (rows, team) = (64 * team, unless_one(team));
            let most = (2..=LARGEST_CLUSTER).rfind(|&size| tiles(rows, columns) <= resident_clusters(size));
            let parts = most.and_then(parts).filter(|parts| chunks.div_ceil(*parts) * taps <= CLUSTER_STEPS);
            all.extend(parts.map(|_| Hopper { rows, columns, team, parts, cluster: true, ..base }));
        }
    }
    all
}

/// For each of some limits, the columns dealt out evenly to as few tiles as it allows.
fn widths(product: &Product) -> Vec<usize> {
    let (columns, bytes) = (product.columns(), product.result.element.bytes());
    let multiple = match product.form {
        Form::Correlate if product.span > 32 => 64,
        Form::Correlate => 16,
        _ if columns <= 8 && product.element.is_float() && bytes > 1 => 8,
        // A tile's row is whole sectors of the result, since a part of one is slow to write.
        _ => 16.max(32 / bytes),
    };
    let even = |most: usize| columns.div_ceil(columns.div_ceil(most)).next_multiple_of(multiple);
    [16, 32, 64, 96, 112, 128, 160, 192, 256].map(even).into_iter().unique().collect()
}
