//! Carrying out the rewrite of a pattern that has matched.

use super::bindings::{Bindings, Entity};
use super::builtins;
use super::pattern::{Parts, Pattern};
use anyhow::{Context, Result, ensure};
use convoy_ir::{Attribute, Builder, Failure, Operation, Rewriter, Type, Value};
use convoy_semantics::{ElementType, TensorType};
use itertools::Itertools;

pub(super) fn apply<'c>(
    ir: &Rewriter<'c>,
    pattern: &Pattern<'c>,
    root: Operation<'c>,
    bindings: Bindings<'c>,
) -> Result<(), Failure<'c>> {
    let failure = |step: Operation<'c>, error: anyhow::Error| {
        Failure::new(step.location(), format!("{pattern} fails at {}: {error:#}", root.location()))
    };
    let mut rewrite = Rewrite { root, bindings, doomed: Vec::new() };
    for &step in &pattern.rewriter {
        rewrite.step(step).map_err(|error| failure(step, error))?;
    }
    // Erasing comes last, so that no step sees an op that is gone.
    let mut orphans = Vec::new();
    for (step, op) in rewrite.doomed.into_iter().sorted_by_key(|&(_, op)| op != root) {
        if op.results().into_iter().any(Value::is_used) {
            return Err(failure(
                step,
                anyhow::anyhow!("'{}' is still used, and cannot be erased", op.name()),
            ));
        }
        if op.block().is_some() {
            orphans.extend(op.operands());
            ir.erase(op);
        }
    }
    erase_unused(ir, orphans);
    Ok(())
}

/// As [`Rewriter::erase_unused`], but in epilogues too.
fn erase_unused<'c>(ir: &Rewriter<'c>, mut values: Vec<Value<'c>>) {
    while let Some(value) = values.pop() {
        let unused = value.defining_operation().filter(|op| op.block().is_some() && !value.is_used());
        let is_pure =
            |op: &Operation| ["conv.", "arith.", "math."].iter().any(|of| op.name().starts_with(of));
        if let Some(op) = unused.filter(|op| is_pure(op) && op.results().len() == 1) {
            values.extend(op.operands());
            ir.erase(op);
        }
    }
}

struct Rewrite<'c> {
    root: Operation<'c>,
    bindings: Bindings<'c>,
    /// The steps that erase, each with its op.
    doomed: Vec<(Operation<'c>, Operation<'c>)>,
}

impl<'c> Rewrite<'c> {
    fn step(&mut self, step: Operation<'c>) -> Result<()> {
        let entity = match step.name() {
            "pdl.operation" => Entity::Operation(self.create(step)?),
            "pdl.apply_native_rewrite" => {
                let (name, arguments) = (step.get::<String>("name")?, self.all(&step.operands())?);
                let built = builtins::build(Builder::before(self.root), &name, &arguments)?;
                built.operation().map_or(Ok(()), |op| self.check(op))?;
                built
            }
            "pdl.replace" => return self.replace(step),
            "pdl.erase" => {
                let ops = self.all(&step.operands())?;
                self.doomed.extend(ops.iter().filter_map(Entity::operation).map(|op| (step, op)));
                return Ok(());
            }
            "pdl.result" | "pdl.results" => {
                self.bindings.derive(step).context("the op has no such result")?
            }
            // A type that is left open is settled by the op that takes it.
            _ => match self.bindings.derive(step) {
                Some(entity) => entity,
                None => return Ok(()),
            },
        };
        self.bindings.0.insert(step.result(), entity);
        Ok(())
    }

    fn all(&self, variables: &[Value<'c>]) -> Result<Vec<Entity<'c>>> {
        self.bindings.all(variables).context("uses a variable that nothing has bound")
    }

    fn values(&self, variables: &[Value<'c>]) -> Result<Vec<Value<'c>>> {
        Ok(self.all(variables)?.iter().flat_map(Entity::values).collect())
    }

    fn create(&self, step: Operation<'c>) -> Result<Operation<'c>> {
        let Parts { name, operands, attributes, types } = Parts::of(step)?;
        let (name, operands) = (name.context("a new op needs a name")?, self.values(&operands)?);
        let attributes = attributes.into_iter().map(|(name, variable)| {
            anyhow::Ok((name, self.all(&[variable])?[0].attribute().context("expected an attribute")?))
        });
        let attributes: Vec<_> = attributes.try_collect()?;
        let types = match self.bindings.all(&types).filter(|types| !types.is_empty()) {
            Some(types) => types.iter().flat_map(Entity::types).collect(),
            None if step.result().users().iter().any(|user| user.name() == "pdl.replace") => {
                Entity::Operation(self.root).types()
            }
            None => vec![self.infer(&name, &operands, &attributes).context("the op needs a result type")?],
        };
        let is_convolution = name.split_once('.').is_some_and(|(dialect, mnemonic)| {
            matches!(
                (dialect, mnemonic),
                ("conv" | "cudnn", "forward" | "backward_input" | "backward_filter")
            )
        });
        let draft = Builder::before(self.root).draft(&name).operands(&operands).results(&types);
        let op = draft.regions(is_convolution.into()).finish();
        attributes.iter().try_for_each(|(name, attribute)| set_attribute(op, name, *attribute))?;
        self.check(op).map(|()| op)
    }

    /// The type of an elementwise op or a constant.
    fn infer(
        &self,
        name: &str,
        operands: &[Value<'c>],
        attributes: &[(String, Attribute<'c>)],
    ) -> Option<Type<'c>> {
        let (context, last) = (self.root.context(), operands.last().map(|operand| operand.ty()));
        match name {
            "arith.constant" => {
                attributes.iter().find(|(name, _)| name == "value").map(|(_, value)| value.ty())
            }
            "arith.cmpf" | "arith.cmpi" => Some(match last?.tensor() {
                Ok(ty) => context.tensor_type(&TensorType::new(ElementType::I1, ty.shape)),
                Err(_) => context.element_type(ElementType::I1),
            }),
            _ => last,
        }
    }

    fn check(&self, new: Operation<'c>) -> Result<()> {
        self.expect_earlier(&new.operands())?;
        new.verify().map_err(anyhow::Error::msg)
    }

    fn expect_earlier(&self, values: &[Value<'c>]) -> Result<()> {
        let is_own = |value: &Value<'c>| value.defining_operation() == Some(self.root);
        ensure!(!values.iter().any(is_own), "what comes before the root cannot use the root's result");
        Ok(())
    }

    fn replace(&mut self, step: Operation<'c>) -> Result<()> {
        let (old, new) = (self.root.results(), self.values(&step.operands()[1..])?);
        let [wanted, given] = [&old, &new].map(|values| values.iter().map(|value| value.ty()).collect_vec());
        ensure!(
            wanted == given,
            "the root gives ({}), but its replacement gives ({})",
            wanted.iter().join(", "),
            given.iter().join(", ")
        );
        self.expect_earlier(&new)?;
        old.into_iter().zip(new).for_each(|(old, new)| old.replace_uses_with(new));
        self.doomed.push((step, self.root));
        Ok(())
    }
}

/// MLIR drops an op's own attribute without a word if it is of the wrong kind.
pub(super) fn set_attribute<'c>(op: Operation<'c>, name: &str, attribute: Attribute<'c>) -> Result<()> {
    ensure!(!name.is_empty(), "an attribute needs a name");
    op.set_attribute(name, attribute);
    ensure!(op.attribute(name) == Some(attribute), "'{name}' of '{}' cannot be {attribute}", op.name());
    Ok(())
}
