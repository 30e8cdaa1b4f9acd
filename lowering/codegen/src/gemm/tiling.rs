//! The tile scheduler: cutting a GEMM into items of work, and stepping through an item's K.

use anyhow::{Result, ensure};
use convoy_semantics::{ImplicitGemm, Phase, Sweep};
use convoy_tile::{Index, Writer};
use itertools::{Itertools, chain, izip};

/// A GEMM in tiles. Each step of a tile's main loop takes one chunk of K at one tap.
#[derive(Clone, Debug)]
pub struct Tiling {
    pub gemm: ImplicitGemm,
    pub m: usize,
    pub n: usize,
    /// The elements in a chunk.
    pub k: usize,
    /// The blocks of a cluster that split K among them.
    pub cluster: Option<usize>,
}

/// One tile of one part of K, in one phase.
#[derive(Clone)]
pub struct Item {
    pub tile: Index,
    pub part: Index,
    pub group: Index,
    /// The first row in the group's GEMM.
    pub m: Index,
    /// The first column in the group's GEMM.
    pub n: Index,
    /// The phase over all sweeps.
    pub phase: Index,
}

/// The last of some names, one for each sweep.
fn names<'a>(all: &'a [&'a str; 3], sweeps: &[Sweep]) -> &'a [&'a str] {
    &all[3 - sweeps.len()..]
}

impl Tiling {
    /// The elements in each of some parts of a GEMM's K, which are whole chunks of `k`.
    pub fn part_length(gemm: &ImplicitGemm, parts: usize, k: usize) -> Result<usize> {
        ensure!((1..=1024).contains(&parts), "split_k is {parts}, but must be in 1..=1024");
        let all = gemm.depth().div_ceil(k);
        let chunks = all.div_ceil(parts);
        ensure!((parts - 1) * chunks < all, "{parts} parts are too many for a reduction of {all} chunks");
        Ok(chunks * k)
    }

    /// Refuses parts that are not whole chunks, and a count or a coordinate that an `i32` may not hold.
    pub fn validate(&self) -> Result<()> {
        let gemm = &self.gemm;
        if let Some(split) = gemm.split_k {
            ensure!(self.cluster.is_none(), "a cluster takes a GEMM that is not split already");
            ensure!(
                split.length.is_multiple_of(self.k),
                "a part of {} is not whole chunks of {}",
                split.length,
                self.k
            );
        }
        self.cluster.iter().try_for_each(|&parts| Self::part_length(gemm, parts, self.k).map(drop))?;
        let rows = self.parts().saturating_mul(gemm.matrix()[0].max(gemm.m().saturating_mul(gemm.phases())));
        let counts =
            [self.steps(), rows, gemm.n(), gemm.depth(), gemm.groups * gemm.channels.max(gemm.filter_pitch)];
        let sizes = gemm.sweeps.iter().map(|sweep| sweep.size);
        let is_small = counts.into_iter().chain(sizes).all(|count| count < 1 << 30) && self.tiles() < 1 << 30;
        ensure!(is_small, "the GEMM is too large");
        Ok(())
    }

    /// The parts that K is split into.
    pub fn parts(&self) -> usize {
        self.cluster.unwrap_or(self.gemm.parts())
    }

    /// The tiles of one part: along M, the groups, and along N.
    fn grid(&self) -> [usize; 3] {
        [self.gemm.m().div_ceil(self.m), self.gemm.groups, self.gemm.n().div_ceil(self.n)]
    }

    /// The number of tiles, each of which is an item in every phase. Neighbours share their rows.
    pub fn tiles(&self) -> usize {
        self.grid().into_iter().fold(self.parts(), usize::saturating_mul)
    }

    /// The tiles that share their rows.
    pub fn across(&self) -> usize {
        self.grid()[1..].iter().product()
    }

    /// The bytes in a chunk.
    pub fn k_bytes(&self) -> usize {
        self.k * self.gemm.element.bytes()
    }

    /// The chunks in one part of K.
    pub fn chunks(&self) -> usize {
        self.gemm
            .split_k
            .map_or(self.gemm.depth().div_ceil(self.k).div_ceil(self.parts()), |split| split.length / self.k)
    }

    /// The steps of one tile, over all its phases.
    pub fn steps(&self) -> usize {
        self.chunks().saturating_mul(if self.gemm.correlates() { 1 } else { self.gemm.taps() })
    }

    /// The item of the tile with this number. A cluster's blocks have one tile's parts, and else parts come last.
    pub fn item(&self, tile: &Index, phase: Index) -> Item {
        let [down, groups, across] = self.grid();
        let (part, place) = match self.cluster {
            Some(parts) => (tile % parts, tile / parts),
            None => (tile / (down * groups * across), tile % (down * groups * across)),
        };
        let at = place.coordinates(&self.grid());
        Item { tile: tile.clone(), part, group: at[1].clone(), m: &at[0] * self.m, n: &at[2] * self.n, phase }
    }

    /// Writes `body` for each item of the block: those of its own tile, or in a persistent grid of every so many.
    pub fn for_items(&self, w: &Writer, body: impl FnOnce(&Item)) {
        let phases =
            |tile: Index| w.repeat("phase", self.gemm.phases(), |phase| body(&self.item(&tile, phase)));
        let grid = w.grid();
        match grid.persistent {
            Some(_) => {
                w.for_range("tile", [grid.block().into(), self.tiles().into(), grid.started().into()], phases)
            }
            None => phases(grid.block().into()),
        }
    }

    /// The steps of one item, which may be none.
    pub fn steps_of(&self, w: &Writer, item: &Item) -> Index {
        let sweeps = self.gemm.sweeps.iter().filter(|_| !self.gemm.correlates());
        let phases = sweeps.map(|sweep| &sweep.phases).multi_cartesian_product();
        let steps =
            phases.map(|phase| phase.iter().fold(self.chunks(), |steps, along| steps * along.count) as i64);
        w.look_up("steps", &item.phase, steps.collect())
    }

    /// Where a chunk of an item's part starts in K.
    pub fn start_of_chunk(&self, item: &Item, chunk: &Index) -> Index {
        (&item.part * self.chunks() + chunk) * self.k
    }

    /// An item's phase along each sweep.
    pub fn phases(&self, item: &Item) -> Vec<Index> {
        item.phase.coordinates(&self.gemm.sweeps.iter().map(|sweep| sweep.phases.len()).collect_vec())
    }

    /// The image of a window, which is past the batch for one that does not exist, and its number along each sweep.
    pub fn place_of(&self, window: &Index) -> Vec<Index> {
        let windows = self.gemm.sweeps.iter().map(|sweep| sweep.windows);
        window.coordinates(&chain!([self.gemm.batch], windows).collect_vec())
    }

    /// The image of a window, and its start along each sweep.
    pub fn start_of(&self, window: &Index) -> Vec<Index> {
        let mut place = self.place_of(window);
        izip!(&mut place[1..], &self.gemm.sweeps)
            .for_each(|(at, sweep)| *at = &*at * sweep.stride + sweep.start);
        place
    }

    /// The same, under names.
    pub fn named_start_of(&self, w: &Writer, window: &Index) -> Vec<Index> {
        let names = chain!(&["image"], names(&["d", "h", "w"], &self.gemm.sweeps));
        izip!(names, self.start_of(window)).map(|(name, at)| w.index(name, at)).collect()
    }
}

impl Item {
    /// The same item, whose place has names.
    pub fn named(&self, w: &Writer) -> Self {
        let named = [("part", &self.part), ("group", &self.group), ("m", &self.m), ("n", &self.n)];
        let [part, group, m, n] = named.map(|(name, value)| w.index(name, value.clone()));
        Self { part, group, m, n, ..self.clone() }
    }
}

/// The taps of an item's phase. A filter gradient has none in its K.
pub struct Taps<'a> {
    sweeps: &'a [Sweep],
    /// Along each sweep, how many there are.
    pub counts: Vec<Index>,
    /// Along each sweep, the first one's offset and its place in the filter.
    firsts: Vec<[Index; 2]>,
}

/// One tap of a window.
#[derive(Clone, Default)]
pub struct Tap {
    /// Its distance from the window's start along each sweep.
    pub offsets: Vec<Index>,
    /// Its number in the filter.
    pub number: Index,
}

impl<'a> Taps<'a> {
    pub fn of(w: &Writer, tiling: &'a Tiling, item: &Item) -> Self {
        let sweeps = if tiling.gemm.correlates() { &[] } else { &tiling.gemm.sweeps[..] };
        Self::along(w, sweeps, tiling.phases(item))
    }

    /// Those along some sweeps, in these phases.
    pub fn along(w: &Writer, sweeps: &'a [Sweep], phases: Vec<Index>) -> Self {
        let look_up = |name, sweep: &Sweep, phase: &Index, field: fn(&Phase) -> usize| {
            w.look_up(name, phase, sweep.phases.iter().map(|phase| field(phase) as i64).collect())
        };
        let along = |(sweep, phase): (&Sweep, Index)| {
            let offset = look_up("offset", sweep, &phase, |phase| phase.offset);
            let first = look_up("first", sweep, &phase, |phase| phase.tap);
            (look_up("taps", sweep, &phase, |phase| phase.count), [offset, first])
        };
        let (counts, firsts) = izip!(sweeps, phases).map(along).unzip();
        Self { sweeps, counts, firsts }
    }

    /// What the field calls a tap's number along each sweep.
    pub fn names(&self) -> &'static [&'static str] {
        names(&["t", "r", "s"], self.sweeps)
    }

    /// The tap that has these numbers among [`Self::counts`].
    pub fn at(&self, numbers: &[Index]) -> Tap {
        let mut tap = Tap::default();
        for (sweep, [offset, first], nth) in izip!(self.sweeps, &self.firsts, numbers) {
            tap.offsets.push(offset + nth * sweep.offset_step);
            tap.number = tap.number * sweep.taps + first + nth.times(sweep.tap_step);
        }
        tap
    }

    /// Writes `body` in a loop along each sweep. The outermost may be kept within some bounds.
    pub fn for_each(&self, w: &Writer, outermost: Option<[Index; 2]>, body: &dyn Fn(Tap)) {
        match outermost {
            Some([first, end]) => {
                w.for_range(self.names()[0], [first, end, 1.into()], |nth| self.nest(w, &[nth], body));
            }
            None => self.nest(w, &[], body),
        }
    }

    fn nest(&self, w: &Writer, outer: &[Index], body: &dyn Fn(Tap)) {
        let Some(count) = self.counts.get(outer.len()) else { return body(self.at(outer)) };
        w.repeat(self.names()[outer.len()], count, |nth| self.nest(w, &[outer, &[nth]].concat(), body));
    }
}
