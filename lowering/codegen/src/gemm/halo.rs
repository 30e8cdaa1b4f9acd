//! Halo tiles: loading each pixel once for all the taps that meet it.
//!
//! TMA takes two cycles for a line however short it is, so a narrow tile spends its time loading the same pixels for
//! each tap. A halo tile is the tile's own pixels and those around them that its taps reach. Its rows are the padded
//! image's pixels in order, so a tap moves every window on by the same number of rows:
//!
//! ```text
//!  a 3×3 filter on an image 4 pixels wide      row   0 1 2 3 4 5 6 7 8 9 10 …
//!  (· is padding, shared by two lines)         pixel · · · · · · a b c d ·  e f g h · …
//!                                              tap (r, s) of the window in row i is row i + 5r + s
//! ```
//!
//! Each tap's multiplications start that much further into one buffer. The windows in every fifth row lie on the
//! padding, and are not stored. With a stride, taps whose offsets differ by a multiple of it share a halo tile.
//!
//! On a wide image the next line is too far on. Then only the innermost dimensions have halos, and each tap along the
//! others has a halo tile of its own.

use super::tiling::Tap;
use super::{Taps, Tiling};
use anyhow::{Result, ensure};
use convoy_semantics::{Sweep, strides};
use convoy_tile::{Index, Writer};
use itertools::{Itertools, chain, izip};

/// A halo tile and the taps that share it, along the innermost sweeps.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HaloTile {
    /// Its distance from the windows' starts along each of those.
    pub offsets: Vec<usize>,
    /// Each tap's number among theirs, and its first row.
    pub taps: Vec<(usize, usize)>,
}

impl HaloTile {
    /// A number for each tap.
    pub fn table(&self, entry: fn(&(usize, usize)) -> usize) -> Vec<i64> {
        self.taps.iter().map(|tap| entry(tap) as i64).collect()
    }
}

/// How a main loop goes through halo tiles. A round takes all of them, for one chunk and one tap of the outer sweeps.
#[derive(Clone, Debug)]
pub struct Halos {
    pub tiles: Vec<HaloTile>,
    /// The sweeps that have no halo.
    outer: usize,
    pub rounds: usize,
}

/// One of a main loop's rounds.
pub struct Round {
    pub chunk: Index,
    outer: Tap,
    inner_taps: usize,
}

impl Round {
    /// A halo tile's distance from the windows' starts along each sweep.
    pub fn offsets(&self, tile: &HaloTile) -> Vec<Index> {
        chain!(self.outer.offsets.clone(), tile.offsets.iter().copied().map_into()).collect()
    }

    /// The number in the filter of one of its taps.
    pub fn tap(&self, inner: impl Into<Index>) -> Index {
        &self.outer.number * self.inner_taps + inner.into()
    }
}

impl Halos {
    /// Adds the windows that lie on the padding of the innermost `dims` sweeps to a tiling's GEMM, and gives those
    /// sweeps halos.
    pub fn new(tiling: &mut Tiling, dims: usize) -> Result<Self> {
        let is_whole = !tiling.gemm.correlates() && tiling.gemm.phases() == 1 && tiling.parts() == 1;
        ensure!(
            is_whole,
            "halo tiles and a resident filter take no filter gradient, no strided input gradient and no split_k"
        );
        let taps = tiling.gemm.taps();
        ensure!(taps <= 64, "halo tiles and a resident filter take 64 taps at most, not {taps}");
        ensure!(
            tiling.gemm.sweeps.iter().all(Sweep::is_full),
            "halo tiles and a resident filter need every tap"
        );
        let chunks = tiling.chunks();
        let outer = tiling.gemm.sweeps.len() - dims;
        let (without, with) = tiling.gemm.sweeps.split_at_mut(outer);
        let rounds = without.iter().fold(chunks, |rounds, sweep| rounds * sweep.taps);
        Ok(Self { tiles: halo_tiles(with), outer, rounds })
    }

    /// The taps of a round.
    pub fn taps(&self) -> usize {
        self.tiles.iter().map(|tile| tile.taps.len()).sum()
    }

    /// Whether some sweep has no halo, and so has a round for each of its taps.
    pub fn has_outer_sweep(&self) -> bool {
        self.outer > 0
    }

    /// Writes `body` for the number of each round. The outermost sweep's taps may be kept within some bounds.
    pub fn for_rounds(
        &self,
        w: &Writer,
        tiling: &Tiling,
        outermost: Option<[Index; 2]>,
        body: impl FnOnce(Index),
    ) {
        let Some([first, end]) = outermost else { return w.repeat("round", self.rounds, body) };
        let taps = tiling.gemm.sweeps[0].taps;
        let others = self.rounds / (tiling.chunks() * taps);
        w.repeat("chunk", tiling.chunks(), |chunk| {
            w.for_range("outer", [first, end, 1.into()], |tap| {
                w.repeat("round", others, |other| body((chunk * taps + tap) * others + other));
            });
        });
    }

    /// The round with this number.
    pub fn round(&self, w: &Writer, tiling: &Tiling, number: &Index) -> Round {
        let sweeps = &tiling.gemm.sweeps[..self.outer];
        let at = number
            .coordinates(&chain!([tiling.chunks()], sweeps.iter().map(|sweep| sweep.taps)).collect_vec());
        let outer = Taps::along(w, sweeps, vec![0.into(); self.outer]).at(&at[1..]);
        Round { chunk: at[0].clone(), outer, inner_taps: self.taps() }
    }

    /// The most innermost sweeps whose halos add no more than so many rows to a tile.
    pub fn dims_within(sweeps: &[Sweep], rows: usize) -> usize {
        let mut pitch = 1_usize;
        let mut extra = 0_usize;
        let fits = |sweep: &&Sweep| {
            extra = extra.saturating_add(pitch.saturating_mul(sweep.reach() / sweep.stride));
            pitch = pitch.saturating_mul(with_gap(sweep));
            extra <= rows
        };
        sweeps.iter().rev().take_while(fits).count()
    }

    /// The rows that the largest has beyond the tile's.
    pub fn extra_rows(&self) -> usize {
        self.tiles.iter().flat_map(|tile| &tile.taps).map(|&(_, row)| row).max().unwrap_or(0)
    }
}

fn halo_tiles(sweeps: &mut [Sweep]) -> Vec<HaloTile> {
    sweeps.iter_mut().for_each(|sweep| sweep.windows = with_gap(sweep));
    let row_pitches = strides(&sweeps.iter().map(|sweep| sweep.windows).collect_vec());
    let mut halos = vec![HaloTile { offsets: Vec::new(), taps: vec![(0, 0)] }];
    for (sweep, pitch) in izip!(sweeps, row_pitches) {
        let first = sweep.phases[0];
        let own = (0..first.count).map(|nth| {
            let offset = first.offset + nth * sweep.offset_step;
            let tap = (first.tap as i64 + nth as i64 * sweep.tap_step) as usize;
            (offset % sweep.stride, (tap, offset / sweep.stride * pitch))
        });
        let classes = own.into_group_map().into_iter().sorted().collect_vec();
        let refined = halos.iter().cartesian_product(&classes).map(|(halo, (offset, taps))| {
            let pairs = halo.taps.iter().cartesian_product(taps);
            let taps = pairs.map(|(outer, inner)| (outer.0 * sweep.taps + inner.0, outer.1 + inner.1));
            HaloTile { offsets: [&halo.offsets[..], &[*offset]].concat(), taps: taps.collect() }
        });
        halos = refined.collect();
    }
    halos
}

/// The windows and the gap after them.
fn with_gap(sweep: &Sweep) -> usize {
    let whole = sweep.windows + sweep.reach() / sweep.stride;
    if sweep.stride > 1 {
        return whole;
    }
    // The zeros after one line of pixels and those before the next can be the same rows.
    let shared = (sweep.size as i64 - sweep.start).max(whole as i64 + sweep.start);
    shared.clamp(sweep.windows as i64, whole as i64) as usize
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gemm::{Arranged, Arrangement};
    use convoy_semantics::{Convolution, ElementType, ImplicitGemm, TensorType, random::Random};

    /// The pixel that TMA brings for a row, or `None` for a zero.
    fn pixel(gemm: &ImplicitGemm, row: usize, offsets: &[usize]) -> Option<Vec<i64>> {
        let shape =
            [usize::MAX].into_iter().chain(gemm.sweeps.iter().map(|sweep| sweep.windows)).collect_vec();
        let place = TensorType::new(ElementType::I8, shape).coordinates(row);
        let along = izip!(&gemm.sweeps, &place[1..], offsets).map(|(sweep, at, offset)| {
            Some(sweep.start + (at * sweep.stride + offset) as i64)
                .filter(|at| (0..sweep.size as i64).contains(at))
        });
        [Some(place[0] as i64)].into_iter().chain(along).collect()
    }

    #[test]
    fn a_tap_finds_its_pixel_further_into_the_halo_tile() {
        let mut random = Random::new(1);
        for _ in 0..200 {
            let axes = (0..random.between(1..=3)).map(|_| random.axis(7)).collect_vec();
            let problem = Convolution::new(ElementType::F16, 2, 8, 8, axes);
            let Ok(()) = Arranged::applies(&problem) else { continue };
            let mut gemm = Arranged::new(&problem, Arrangement::PLAIN).unwrap().gemm;
            let halos = halo_tiles(&mut gemm.sweeps);
            let numbers = halos.iter().flat_map(|halo| &halo.taps).map(|tap| tap.0).sorted();
            assert!(numbers.eq(0..gemm.taps()), "{problem}");

            let sizes = |field: fn(&Sweep) -> usize| {
                TensorType::new(ElementType::I8, gemm.sweeps.iter().map(field).collect_vec())
            };
            let windows = sizes(|sweep| sweep.windows);
            let taps = sizes(|sweep| sweep.taps);
            let is_kept = |row: &usize| {
                izip!(windows.coordinates(row % windows.count()), &gemm.sweeps)
                    .all(|(at, sweep)| at < sweep.result)
            };
            for (row, halo) in (0..gemm.windows()).filter(is_kept).cartesian_product(&halos) {
                for &(tap, first) in &halo.taps {
                    let offsets = izip!(taps.coordinates(tap), &gemm.sweeps)
                        .map(|(tap, sweep)| tap * sweep.offset_step);
                    assert_eq!(
                        pixel(&gemm, row + first, &halo.offsets),
                        pixel(&gemm, row, &offsets.collect_vec()),
                        "{problem}"
                    );
                }
            }
        }
    }
}
