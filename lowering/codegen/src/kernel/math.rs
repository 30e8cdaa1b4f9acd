//! Functions that no processor has an instruction for, on f32 and f64.

use super::Val;
use convoy_semantics::Unary;

pub(super) fn transcendental(op: Unary, x: Val) -> Val {
    x.unary(&format!("math.{op}"), x.element())
}

pub(super) fn power<'k>(base: Val<'k>, exponent: Val<'k>) -> Val<'k> {
    base.binary("math.powf", exponent)
}

pub(super) fn remainder<'k>(dividend: Val<'k>, divisor: Val<'k>) -> Val<'k> {
    dividend % divisor
}
