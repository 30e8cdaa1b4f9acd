//! Folding a run of elements, by one thread or by a team of them.

use super::spread::{Spread, WARP};
use crate::kernel::{Kernel, Pointer, Strided, Val};
use convoy_semantics::{Binary, ElementType, ReduceKind, Scalar};
use itertools::Itertools;

/// The op that a reduction folds with, and its value for no elements of this type.
pub fn monoid(kind: ReduceKind, element: ElementType) -> (Binary, Scalar) {
    match kind {
        ReduceKind::Sum | ReduceKind::Mean => (Binary::Add, element.zero()),
        ReduceKind::Product => (Binary::Mul, element.fit(1.into())),
        ReduceKind::Max => (Binary::Max, element.range().0),
        ReduceKind::Min => (Binary::Min, element.range().1),
    }
}

/// The type that elements are folded in.
pub fn working(element: ElementType) -> ElementType {
    if element == ElementType::I1 { ElementType::I32 } else { element.accumulator() }
}

/// A folded value as an element of a result.
pub fn narrowed(value: Val, to: ElementType) -> Val {
    if to == ElementType::I1 { !value.equals(0) } else { value.to(to) }
}

/// The elements that one tile's team goes through. Which member takes which is fixed, so results repeat.
#[derive(Clone, Debug)]
pub struct Sweep {
    /// The tensor, with the dimensions of the tiles first and the swept ones after them.
    pub tensor: Strided,
    /// The number of dimensions that the tiles have.
    pub kept: usize,
    /// The lanes taken at once along the last swept dimension. Either this or the tiles' lanes is 1.
    pub lanes: usize,
    /// The number of parts that the elements are cut into, each for a team of its own.
    pub parts: usize,
}

impl Sweep {
    /// The number of elements in all parts together.
    pub fn length(&self) -> usize {
        self.tensor.shape[self.kept..].iter().product()
    }

    /// Runs `body` for this thread's share of a part, with the first point and the size of each piece.
    pub fn each<'k>(
        &self,
        spread: &Spread,
        at: &[Val<'k>],
        part: Val<'k>,
        body: impl Fn(&[Val<'k>], &[usize]),
    ) {
        let (k, last) = (part.kernel(), self.tensor.shape.len() - 1);
        let size = self.tensor.shape[last];
        let whole = size / self.lanes;
        // Whole vectors, and then the elements that are left over in each row.
        for (first, pieces, lanes) in [(0, whole, self.lanes), (whole * self.lanes, size % self.lanes, 1)] {
            let grid = [&self.tensor.shape[self.kept..last], &[pieces]].concat();
            let count: usize = grid.iter().product();
            if count == 0 {
                continue;
            }
            let mut tile = vec![1; last + 1];
            (tile[self.kept - 1], tile[last]) = (spread.lanes(), lanes);
            let share = count.div_ceil(self.parts);
            let (start, end) = (part * share + member(k, spread), (part * share + share).min(count));
            k.for_range(start, end, spread.team, |number| {
                let mut point = [at, &number.coordinates(&grid)].concat();
                point[last] = point[last] * lanes + first;
                body(&point, &tile);
            });
        }
    }

    /// Reads a piece as one vector, of the type that it is folded in.
    pub fn load<'k>(&self, buffer: Pointer<'k>, point: &[Val<'k>], tile: &[usize]) -> Val<'k> {
        let along = tile.iter().position_max().expect("a tile has dimensions");
        self.tensor.load(buffer, point, along, tile[along]).to(working(buffer.element()))
    }

    /// Folds `term` of every element of a part. Each member of the team gets the tile's vector of totals.
    pub fn fold<'k>(
        &self,
        spread: &Spread,
        (buffer, at, part): (Pointer<'k>, &[Val<'k>], Val<'k>),
        (op, identity): (Binary, Scalar),
        term: impl Fn(Val<'k>) -> Val<'k>,
    ) -> Val<'k> {
        let k = buffer.kernel();
        let identity = k.constant(working(buffer.element()), identity);
        let [along, across] = [self.lanes, spread.lanes()].map(|lanes| k.variable(identity.splat(lanes)));
        self.each(spread, at, part, |point, tile| {
            let total = if tile[tile.len() - 1] > 1 { along } else { across };
            total.update(|total| total.apply(op, term(self.load(buffer, point, tile))));
        });
        let mut total = across.get();
        if self.lanes > 1 {
            let mut lanes = along.get();
            while lanes.lanes() > 1 {
                let half = lanes.lanes() / 2;
                lanes = lanes.shuffle(lanes, 0..half).apply(op, lanes.shuffle(lanes, half..2 * half));
            }
            total = total.apply(op, lanes);
        }
        team_total(spread.team, op, total)
    }
}

/// The thread's number in its team.
pub fn member<'k>(k: Kernel<'k>, spread: &Spread) -> Val<'k> {
    if spread.team == 1 {
        k.constant(spread.index(), 0)
    } else {
        (k.thread() % spread.team).to(spread.index())
    }
}

/// Folds one value from each member. A team of several warps is a whole block.
fn team_total(team: usize, op: Binary, value: Val) -> Val {
    let (k, lanes) = (value.kernel(), value.lanes());
    let value =
        (0..team.min(WARP).ilog2()).fold(value, |value, bit| value.apply(op, value.in_partner(1 << bit)));
    if team <= WARP {
        return value;
    }
    let (slots, warps) = (k.shared_memory(value.element()), team / WARP);
    k.when((k.thread() % WARP).equals(0), || (slots + k.thread() / WARP * lanes).store(value));
    k.sync_block();
    let value = (slots + k.thread() % warps * lanes).load_vector(lanes);
    // The next fold writes the same slots.
    k.sync_block();
    team_total(warps, op, value)
}
