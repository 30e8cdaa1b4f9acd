//! Matching a pattern, from its root up through the operands.

use super::bindings::{Bindings, Entity};
use super::builtins;
use super::pattern::{Parts, Pattern, is_range, is_results};
use convoy_ir::{Operation, Value};

type Pending<'c> = Vec<(Value<'c>, Entity<'c>)>;

pub(super) fn find<'c>(pattern: &Pattern<'c>, root: Operation<'c>) -> Option<Bindings<'c>> {
    require(pattern.root_name.as_ref().is_none_or(|name| name == root.name()))?;
    let (mut found, mut pending) = (Bindings::default(), vec![(pattern.root, Entity::Operation(root))]);
    while let Some((variable, entity)) = pending.pop() {
        match found.0.insert(variable, entity.clone()) {
            Some(earlier) => require(earlier == entity)?,
            None => descend(variable.defining_operation()?, &entity, &mut pending)?,
        }
    }
    for &step in &pattern.matcher {
        match step.name() {
            "pdl.apply_native_constraint" => {
                let holds = builtins::holds(&step.get::<String>("name").ok()?, &found.all(&step.operands())?);
                require(holds != step.get("isNegated").unwrap_or(false))?;
            }
            _ => match found.derive(step) {
                Some(due) => require(*found.0.entry(step.result()).or_insert_with(|| due.clone()) == due)?,
                None => require(!is_results(step))?,
            },
        }
    }
    Some(found)
}

fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}

/// Pairs the variables that `step` takes with the parts of what it has matched.
fn descend<'c>(step: Operation<'c>, entity: &Entity<'c>, pending: &mut Pending<'c>) -> Option<()> {
    if let Entity::Operation(op) = *entity {
        let Parts { name, operands, attributes, types } = Parts::of(step).ok()?;
        require(name.is_none_or(|name| name == op.name()))?;
        for (name, variable) in attributes {
            pending.push((variable, Entity::Attribute(op.attribute(&name)?)));
        }
        pending.extend(share(&operands, &op.operands(), Entity::Values)?);
        pending.extend(share(&types, &entity.types(), Entity::Types)?);
    } else if let Some(&variable) = step.operands().first() {
        let part = match entity {
            _ if is_results(step) => Entity::Operation(entity.values().first()?.defining_operation()?),
            Entity::Attribute(attribute) => Entity::Types(vec![attribute.ty()]),
            _ => Entity::Types(entity.types()),
        };
        pending.push((variable, part));
    }
    Some(())
}

/// Gives each variable one item, and a range those that are left over.
fn share<'c, T: Clone>(
    variables: &[Value<'c>],
    mut items: &[T],
    entity: fn(Vec<T>) -> Entity<'c>,
) -> Option<Pending<'c>> {
    let ranges = (0..variables.len()).filter(|&at| is_range(variables[at]));
    // An op's results are taken to be one value, unless there is no other range.
    let range = ranges.min_by_key(|&at| variables[at].defining_operation().is_some_and(is_results));
    let spare = items.len().checked_sub(variables.len() - usize::from(range.is_some()))?;
    require(range.is_some() || spare == 0)?;
    let pair = |(at, &variable)| {
        Some((variable, entity(items.split_off(..if Some(at) == range { spare } else { 1 })?.to_vec())))
    };
    variables.iter().enumerate().map(pair).collect()
}
