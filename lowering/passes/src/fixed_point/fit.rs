//! The search for fixed-point factors that give a requantization's results for all bytes.
//!
//! The floats' own roundings decide the few results that lie next to a tie. Each of those bounds the offset from one
//! side, so the search tries the factors near the true slopes until it finds some that leave an offset between the bounds.

use anyhow::Result;
use convoy_semantics::ElementType::{I8, I32};
use convoy_semantics::{
    Binary, Conversion, Formula, Map, MapOperand, Op, Overflow, ScalarOp, Tensor, TensorType, reference,
};
use itertools::{Itertools, izip};
use std::collections::BTreeMap;

/// How far a factor may be from its slope, in units of its last place.
const RADIUS: i64 = 4;
/// A result is next to a tie if factors within that radius, and an offset that makes up for them, could change it.
const NEAR: i64 = 4 * RADIUS * 256;

/// One of a formula's int8 values, as it is read.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Byte {
    pub value: usize,
    unsigned: bool,
}

/// What a float would be without roundings and clamps.
#[derive(Clone)]
pub(super) struct Line {
    pub slopes: BTreeMap<Byte, f64>,
    pub offset: f64,
}

impl Line {
    pub fn constant(offset: f64) -> Self {
        Self { slopes: BTreeMap::new(), offset }
    }

    pub fn of_byte(value: usize, unsigned: bool) -> Self {
        Self { slopes: [(Byte { value, unsigned }, 1.0)].into(), offset: 0.0 }
    }

    pub fn times(&self, factor: f64) -> Self {
        let slopes = self.slopes.iter().map(|(&byte, slope)| (byte, slope * factor)).collect();
        Self { slopes, offset: self.offset * factor }
    }

    pub fn plus(&self, other: &Self) -> Self {
        let mut slopes = self.slopes.clone();
        other.slopes.iter().for_each(|(&byte, slope)| *slopes.entry(byte).or_default() += slope);
        Self { slopes, offset: self.offset + other.offset }
    }
}

/// Steps from one or two bytes to a byte.
pub(super) struct Requantization {
    /// It takes the bytes in the order of the line's slopes.
    pub formula: Formula,
    pub line: Line,
}

/// `(factors · bytes + offset) >> shift`, within some limits.
#[derive(Clone)]
struct FixedPoint {
    factors: [i64; 2],
    offset: i64,
    shift: u32,
    limits: [i64; 2],
}

/// Two bytes as numbers, and the result for them.
#[derive(Clone, Copy)]
struct Point {
    bytes: [i64; 2],
    result: i64,
}

impl FixedPoint {
    /// The least and the greatest change of the offset with which a point gets its result.
    fn room(&self, Point { bytes, result }: Point) -> [i64; 2] {
        let sum = self.factors[0] * bytes[0] + self.factors[1] * bytes[1] + self.offset;
        let least = if result == self.limits[0] { i64::MIN } else { (result << self.shift) - sum };
        let greatest =
            if result == self.limits[1] { i64::MAX } else { ((result + 1) << self.shift) - 1 - sum };
        [least, greatest]
    }

    /// With its factors moved so far, and the nearest offset that suits all these points, if one does.
    fn moved(&self, by: [i64; 2], points: &[Point]) -> Option<Self> {
        let moved = Self { factors: [0, 1].map(|at| self.factors[at] + by[at]), ..self.clone() };
        let [least, greatest] = points.iter().try_fold([i64::MIN, i64::MAX], |all, &point| {
            let own = moved.room(point);
            Some([all[0].max(own[0]), all[1].min(own[1])]).filter(|both| both[0] <= both[1])
        })?;
        Some(Self { offset: moved.offset + 0.clamp(least, greatest), ..moved })
    }
}

impl Requantization {
    /// A formula in integers with the same results, if one is found.
    pub fn in_fixed_point(&self) -> Result<Option<Formula>> {
        let Some(shift) = self.shift() else { return Ok(None) };
        let table = tabulate(&self.formula)?;
        let points = self.points(&table);
        let (least, greatest) =
            points.iter().map(|point| point.result).minmax().into_option().unwrap_or_default();
        let scaled = |number: f64| (number * f64::from(1 << shift)).round() as i64;
        let slope = |at: usize| self.line.slopes.values().nth(at).copied().unwrap_or(0.0);
        let nearest = FixedPoint {
            factors: [0, 1].map(slope).map(scaled),
            offset: scaled(self.line.offset + 0.5),
            shift,
            limits: [least, greatest],
        };
        let is_near =
            |&point: &Point| matches!(nearest.room(point), [low, high] if low > -NEAR || high < NEAR);
        let near = points.into_iter().filter(is_near).collect_vec();
        let moves = (-RADIUS..=RADIUS).cartesian_product(-RADIUS..=RADIUS).map(<[i64; 2]>::from);
        let moves = moves.filter(|by| by[1] == 0 || self.line.slopes.len() == 2);
        let mut moves = moves.sorted_by_key(|by| by[0].abs() + by[1].abs());
        let Some(found) = moves.find_map(|by| nearest.moved(by, &near)) else { return Ok(None) };
        let formula = self.write(&found)?;
        Ok((tabulate(&formula)? == table).then_some(formula))
    }

    /// The most bits after the point with which no sum overflows an `i32`.
    fn shift(&self) -> Option<u32> {
        let reach = |(byte, slope): (&Byte, &f64)| slope.abs() * if byte.unsigned { 255.0 } else { 128.0 };
        let largest = self.line.slopes.iter().map(reach).sum::<f64>() + self.line.offset.abs() + 1.0;
        (1..=30).rfind(|&shift| largest * f64::from(1 << shift) < f64::from(i32::MAX))
    }

    fn points(&self, table: &Tensor) -> Vec<Point> {
        let unsigned = self.line.slopes.keys().map(|byte| byte.unsigned).collect_vec();
        let point = |(at, result): (usize, convoy_semantics::Scalar)| {
            let number = |position: usize| match unsigned.get(position) {
                Some(true) => (at >> (8 * position)) as u8 as i64,
                _ => (at >> (8 * position)) as i8 as i64,
            };
            Point { bytes: [0, 1].map(number), result: result.as_f64() as i64 }
        };
        table.values().enumerate().map(point).collect()
    }

    fn write(&self, fixed: &FixedPoint) -> Result<Formula> {
        let mut formula = Formula::new(self.formula.arguments.clone());
        let constant = |number: i64| ScalarOp::Constant(I32, I32.fit(number.into()));
        let mut sum = formula.push(constant(fixed.offset), &[])?;
        for (argument, byte, factor) in izip!(0.., self.line.slopes.keys(), fixed.factors) {
            let widening = Conversion { unsigned: byte.unsigned, ..Conversion::to(I32) };
            let wide = formula.push(ScalarOp::Convert(widening), &[argument])?;
            let factor = formula.push(constant(factor), &[])?;
            let product = formula.push(ScalarOp::Binary(Binary::Mul), &[wide, factor])?;
            sum = formula.push(ScalarOp::Binary(Binary::Add), &[product, sum])?;
        }
        let shift = formula.push(constant(fixed.shift.into()), &[])?;
        let mut whole = formula.push(ScalarOp::Binary(Binary::ShiftRight), &[sum, shift])?;
        let saturate = ScalarOp::Convert(Conversion::narrowing(I8, Overflow::Saturate));
        if self.clamps() {
            whole =
                formula.push(ScalarOp::Clamp(fixed.limits[0].into(), fixed.limits[1].into()), &[whole])?;
        }
        formula.push(saturate, &[whole])?;
        Ok(formula)
    }

    /// Whether more than the last conversion limits its results.
    fn clamps(&self) -> bool {
        self.formula.steps.iter().any(|step| matches!(step.op, ScalarOp::Clamp(..)))
    }
}

/// A formula's result for each value of its bytes. The first varies fastest, and each starts at 0.
fn tabulate(formula: &Formula) -> Result<Tensor> {
    let count = formula.arguments.len();
    let bytes = Tensor::from_fn(TensorType::new(I8, [256]), |at| i64::from(at as i8).into());
    let operands = (0..count).rev().map(|dim| MapOperand { ty: bytes.ty().clone(), dims: vec![dim] });
    let map = Map { operands: operands.collect(), formula: formula.clone() };
    reference::evaluate(&Op::Map { shape: vec![256; count], map }, &vec![bytes; count])
}
