//! Slack through the ops, other than sums of products, in which many elements make one.

use super::Expected;
use super::ops::{Errors, each_element, has_non_finite, is_exact_integer, rounded};
use super::probes::{DEVIATIONS, Noise, Probes};
use super::summation::{SumError, Summation};
use crate::reference::reduction;
use crate::{Axis, ElementType, Tensor, strides};
use itertools::Itertools;
use rayon::prelude::*;

/// For weighted sums. `terms` gives each one's indices and weights, and a term has `roundings` beside its addition.
pub(super) fn of_sums(
    value: Tensor,
    input: &Expected,
    roundings: usize,
    noise: Option<Noise>,
    terms: impl Fn(usize) -> Vec<(usize, f64)> + Sync,
) -> Expected {
    if is_exact_integer(&value, &[input]) {
        return value.into();
    }
    let element = value.ty().element;
    rounded(value, &[input], noise, |index| {
        let terms = terms(index);
        let summation = Summation::new(element, terms.len() + roundings);
        // A mean may be divided only once it is summed.
        if summation.may_overflow(terms.iter().map(|&(at, _)| input.value_at(at).abs()).sum()) {
            return Errors::within(f64::INFINITY);
        }
        let values = terms.iter().map(|&(at, weight)| weight * input.value_at(at)).collect_vec();
        let carried = |sum, &(at, weight): &(usize, f64)| sum + input.probes_at(at) * weight as f32;
        Errors {
            inherited: terms.iter().map(|&(at, weight)| weight.abs() * input.slack_at(at)).sum(),
            probes: if noise.is_some() { terms.iter().fold(Probes::ZERO, carried) } else { Probes::UNKNOWN },
            own: summation.of_terms(&values),
        }
    })
}

/// For the greatest or the least of each group of elements.
pub(super) fn of_extremes(
    value: Tensor,
    input: &Expected,
    noise: Option<Noise>,
    group: impl Fn(usize) -> Vec<usize> + Sync,
) -> Expected {
    let exact = Expected { reproducible: input.reproducible, spreads: input.spreads, ..value.into() };
    if input.slack.is_none() {
        return exact;
    }
    let (slack, probes) = each_element(exact.value.ty(), noise.is_some(), |(): &mut (), index| {
        let group = group(index);
        let extreme = exact.value.get(index);
        let Some(&chosen) = group.iter().find(|&&at| input.value.get(at) == extreme) else {
            return (0.0, Probes::ZERO);
        };
        let gap = |at| Some((input.value_at(at) - extreme.as_f64()).abs()).filter(|gap| !gap.is_nan());
        let reach = |at| match input.slack_at(at) {
            f64::INFINITY => f64::INFINITY,
            slack => slack - gap(at).unwrap_or(0.0),
        };
        let own = input.slack_at(chosen);
        let rival = group.iter().filter(|&&at| at != chosen).map(|&at| reach(at)).fold(-own, f64::max);
        let slack = own.max(rival);
        // Where intervals overlap, another element may be chosen and bring its own error.
        let probes = noise.map_or(Probes::ZERO, |noise| {
            let doubt = (own + rival) / (2.0 * DEVIATIONS);
            let made = noise.draw(index, extreme.as_f64(), doubt, doubt / 2.0);
            noise.settle(index, extreme.as_f64(), slack, input.probes_at(chosen) + made)
        });
        (slack, probes)
    });
    Expected { slack, probes, ..exact }
}

pub(super) fn of_product(
    value: Tensor,
    input: &Expected,
    noise: Option<Noise>,
    group: impl Fn(usize) -> Vec<usize> + Sync,
) -> Expected {
    if is_exact_integer(&value, &[input]) {
        return value.into();
    }
    let accumulator = value.ty().element.accumulator();
    let rounding = accumulator.spacing(1.0);
    let expected = rounded(value, &[input], noise, |index| {
        let group = group(index);
        let exact: f64 = group.iter().map(|&at| input.value_at(at).abs()).product();
        let largest = |&at: &usize| (input.value_at(at).abs() + input.slack_at(at)) * (1.0 + rounding);
        // The factors above 1 may come first, and overflow.
        let peak: f64 = group.iter().map(|at| largest(at).max(1.0)).product();
        if peak > accumulator.finite_range().1.as_f64() {
            return Errors::within(f64::INFINITY);
        }
        Errors::within(group.iter().map(largest).product::<f64>() - exact)
    });
    // In another order, an infinite factor or an overflow meets a product that has underflowed to zero.
    let is_infinite = has_non_finite(&input.value) || has_non_finite(&expected.value);
    Expected { spreads: expected.spreads || is_infinite, ..expected }
}

pub(super) fn of_max_pool_gradient(
    value: Tensor,
    axes: &[Axis],
    input: &Expected,
    gradient: &Expected,
    noise: Option<Noise>,
) -> Expected {
    let taps = axes.iter().map(|axis| axis.taps).product();
    let SumError { random, drift } = Summation::new(value.ty().element, taps).of_products(1.0, 1.0, 1.0);
    let relative = random + drift;
    let mut error = vec![0.0; value.ty().count()];
    let mut is_unknown = vec![false; value.ty().count()];
    for (index, sent) in gradient.value.values().enumerate() {
        let window = reduction::window(axes, value.ty(), &gradient.value.ty().coordinates(index));
        let Some(chosen) = reduction::first_maximum(&input.value, &window) else { continue };
        // Where another element may be the greatest, the gradient may go to any of them. So it is if NaN may spread,
        // or come or go, since what precedes a NaN is forgotten.
        let is_open = input.spreads || window.iter().any(|&at| input.slack_at(at) == f64::INFINITY);
        let is_rival = |&&other: &&usize| {
            let doubt = input.slack_at(other) + input.slack_at(chosen);
            let is_less = input.value_at(other) + doubt < input.value_at(chosen);
            let is_close = doubt > 0.0 && !is_less;
            other != chosen && (is_close || is_open)
        };
        let rivals = window.iter().filter(is_rival).collect_vec();
        let share = if rivals.is_empty() { relative } else { 1.0 + relative };
        is_unknown[chosen] |= !rivals.is_empty() && !sent.as_f64().is_finite();
        for &receiver in rivals.into_iter().chain([&chosen]) {
            error[receiver] += share * sent.as_f64().abs() + gradient.slack_at(index);
        }
    }
    let expected = rounded(value, &[input, gradient], noise, |index| Errors::within(error[index]));
    // A gradient that is not finite, and may have gone elsewhere, need not show.
    let slack = Tensor::from_fn(expected.value.ty().with_element(ElementType::F64), |index| {
        if is_unknown[index] { f64::INFINITY } else { expected.slack_at(index) }.into()
    });
    Expected { slack: Some(slack), ..expected }
}

/// What the elements of one line of a softmax share.
struct Line {
    greatest: f64,
    /// The logarithm of the sum of the shifted exponentials.
    log_total: f64,
    /// The greatest slack of an operand.
    doubt: f64,
    /// The errors that the logarithm of the sum inherits.
    probes: Probes,
    /// The sum's own errors, relative to it.
    own: SumError,
}

pub(super) fn of_softmax(
    value: Tensor,
    input: &Expected,
    dim: usize,
    log: bool,
    noise: Option<Noise>,
) -> Expected {
    let ty = value.ty().clone();
    let working = ty.element.accumulator();
    let length = ty.shape[dim];
    let step = strides(&ty.shape)[dim];
    let line = |number: usize| {
        let indices = (0..length).map(|at| (number / step * length + at) * step + number % step);
        let greatest = indices.clone().map(|at| input.value_at(at)).fold(f64::MIN, f64::max);
        let powers = indices.clone().map(|at| libm::exp(input.value_at(at) - greatest)).collect_vec();
        let total: f64 = powers.iter().sum();
        let shares = powers.iter().map(|power| power / total).collect_vec();
        let carried = |sum, (at, &share): (usize, &f64)| sum + input.probes_at(at) * share as f32;
        Line {
            greatest,
            log_total: libm::log(total),
            doubt: indices.clone().map(|at| input.slack_at(at)).fold(0.0, f64::max),
            probes: indices.zip(&shares).fold(Probes::ZERO, carried),
            own: Summation::new(ty.element, length).of_terms(&shares),
        }
    };
    let lines: Vec<_> = (0..ty.count() / length).into_par_iter().map(line).collect();
    rounded(value, &[input], noise, |index| {
        let line = &lines[index / (length * step) * step + index % step];
        // The errors of the logarithm: the operand's, the shift's rounding, `exp` twice, and the sum's.
        let shift = (line.greatest - input.value_at(index)).min(f64::MAX);
        let random = 2.0 * working.spacing(shift) + 10.0 * working.spacing(1.0) + line.own.random;
        let probes = input.probes_at(index) + line.probes * -1.0;
        // The derivative leaves out terms of the second order.
        let bend = (line.doubt * line.doubt / 4.0).min(line.doubt);
        let inherited = 2.0 * line.doubt;
        if log {
            return Errors { inherited, probes, own: SumError { random: random + bend, ..line.own } };
        }
        let result = libm::exp(-shift - line.log_total);
        // In the exponent, since a result that underflows may still grow to be the greatest.
        let grown = |error: f64| libm::exp((error - shift - line.log_total).min(700.0)) * -(-error).exp_m1();
        let linear = inherited.min(probes.slack());
        let whole = grown(linear + random + bend + line.own.drift) + 4.0 * working.spacing(0.0);
        let drift = result * line.own.drift;
        Errors {
            inherited: result * inherited,
            probes: probes * result as f32,
            own: SumError { random: whole - result * linear - drift, drift },
        }
    })
}
