//! The native constraints and rewrites that patterns may call. `examples/patterns/convoy.pdll` declares them.

use super::bindings::Entity;
use anyhow::{Context, Result, ensure};
use convoy_ir::{Builder, Operation, Value};
use itertools::Itertools;

/// Names, and their signatures.
type Table = &'static [(&'static str, &'static str)];

pub(super) const CONSTRAINTS: Table = &[
    ("HasOneUser", "(value) -> ()"),
    ("IsConstant", "(value) -> ()"),
    ("IsSplat", "(value, attribute) -> ()"),
    ("HasElementType", "(value, type) -> ()"),
    ("HasAttribute", "(operation, attribute) -> ()"),
    ("HasEpilogue", "(operation) -> ()"),
];

pub(super) const REWRITES: Table = &[
    ("WithOperand", "(operation, attribute, value) -> (operation)"),
    ("WithAttribute", "(operation, attribute, attribute) -> (operation)"),
    ("Splat", "(value, attribute) -> (value)"),
];

/// Refuses a call of an unknown name or with the wrong types.
pub(super) fn check(call: Operation, table: Table) -> Result<()> {
    let name = call.get::<String>("name")?;
    let (_, signature) = table.iter().find(|(known, _)| *known == name).with_context(|| {
        format!("'{name}' is not one of {}", table.iter().map(|(known, _)| known).join(", "))
    })?;
    let list = |values: Vec<Value>| values.iter().map(|value| value.ty()).join(", ").replace("!pdl.", "");
    let given = format!("({}) -> ({})", list(call.operands()), list(call.results()));
    ensure!(given == *signature, "'{name}' is {signature}, but is called as {given}");
    Ok(())
}

pub(super) fn holds(name: &str, arguments: &[Entity]) -> bool {
    use Entity::*;
    match (name, arguments) {
        ("HasOneUser", [Values(values)]) => values.iter().all(|value| value.only_user().is_some()),
        ("IsConstant", [Values(values)]) => values.iter().all(|value| value.is_constant()),
        ("IsSplat", [Values(values), Attribute(number)]) => values.iter().all(|value| {
            let held = value.splat().or_else(|| value.constant_attribute()?.scalar());
            // Bits, so that -0.0 is not 0.0.
            held.zip(number.scalar()).is_some_and(|(held, number)| {
                held.as_f64().to_bits() == number.as_f64().to_bits() && held.as_i64() == number.as_i64()
            })
        }),
        ("HasElementType", [Values(values), Types(types)]) => values.iter().zip(types).all(|(value, ty)| {
            element_of(*value).is_ok_and(|element| ty.element().is_ok_and(|wanted| wanted == element))
        }),
        ("HasAttribute", [Operation(op), Attribute(name)]) => {
            name.read::<String>().is_ok_and(|name| op.attribute(&name).is_some())
        }
        ("HasEpilogue", [Operation(op)]) => !op.blocks().is_empty(),
        _ => false,
    }
}

fn element_of(value: Value) -> Result<convoy_semantics::ElementType> {
    value.ty().element().or_else(|_| Ok(value.ty().shaped()?.element))
}

/// Builds one op.
pub(super) fn build<'c>(builder: Builder<'c>, name: &str, arguments: &[Entity<'c>]) -> Result<Entity<'c>> {
    use Entity::*;
    Ok(match (name, arguments) {
        ("WithOperand", [Operation(op), Attribute(position), Values(values)]) => {
            let (mut operands, position) = (op.operands(), position.read::<usize>()?);
            *operands.get_mut(position).with_context(|| format!("there is no operand {position}"))? =
                values[0];
            Operation(builder.copy(*op, &operands))
        }
        ("WithAttribute", [Operation(op), Attribute(name), Attribute(attribute)]) => {
            let copy = builder.copy(*op, &op.operands());
            super::rewriting::set_attribute(copy, &name.read::<String>()?, *attribute)?;
            Operation(copy)
        }
        ("Splat", [Values(like), Attribute(number)]) => {
            let (ty, element) = (like[0].ty(), element_of(like[0])?);
            let number = number.scalar().with_context(|| format!("{number} is not a number"))?;
            let value = element.fit(number);
            ensure!(
                element.is_float() || value.as_f64() == number.as_f64(),
                "{number} is no value of {element}"
            );
            Values(vec![match ty.tensor() {
                Ok(tensor) => builder.splat(&tensor, value),
                Err(_) => builder.scalar(convoy_semantics::ScalarOp::Constant(element, value), &[], ty),
            }])
        }
        _ => unreachable!("calls are checked when a pattern is read"),
    })
}
