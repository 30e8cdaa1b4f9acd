//! `--conv-group-norms`.

use crate::group_reductions::Judge;
use convoy_codegen::{Machine, Ranked, fusion_schedules, general_microseconds};
use convoy_ir::{At, Builder, Failure, Operation, Pass, Rewriter, Value, fusion_of};
use convoy_semantics::{Conversion, Convolution, Formula, Fusion, Op, ScalarOp};
use itertools::Itertools;
use std::collections::{BTreeMap, HashMap, HashSet};

/// Fuses sums and means with the elementwise work before, between and after them
///
/// That makes one fusion of a group, instance, layer, channel or RMS norm and its activation, however it is spelled.
/// A fusion grows from a sum for as long as the `norm` solver takes it, and gets that schedule if it is expected to
/// beat its ops one by one. A convolution that widened its result only for the norm stores the narrow one. Sums that
/// can all come from a convolution are left for `--conv-group-reductions`. The pass is exact.
///
///     %m = conv.reduce mean %x dims [1]        %y = conv.fusion (%a = %x) schedule norm<> {
///     %y = conv.map (%x, %m dims [0]) …    →     %m = conv.reduce mean %a dims [1]
///                                                …
#[derive(clap::Parser)]
#[command(name = "conv-group-norms", verbatim_doc_comment)]
pub struct GroupNorms {
    #[command(flatten)]
    machine: Machine,
}

/// The most ops in a fusion, which bounds the search.
const MOST_OPS: usize = 48;

type Positions<'c> = HashMap<Operation<'c>, usize>;

/// The ops of one fusion.
#[derive(Clone)]
struct Group<'c> {
    /// Each after those it uses.
    ops: Vec<Operation<'c>>,
    /// Those that other ops need too, and that are cheaper to repeat than to read.
    repeated: HashSet<Operation<'c>>,
}

impl Pass for GroupNorms {
    fn run<'c>(&self, ir: &Rewriter<'c>) -> Result<(), Failure<'c>> {
        ir.erase_unused(ir.operations().flat_map(Operation::results));
        let mut positions: Positions = ir.operations().zip(0..).collect();
        let mut judge = Judge::new(self.machine);
        // These write over their operands, as only a batch of maps can.
        let mut updates = HashSet::new();
        for function in ir.functions() {
            updates.extend(function.overwriting_ops()?);
        }
        for reduce in ir.operations().filter(|op| op.name() == "conv.reduce") {
            let mut group = Group { ops: vec![reduce], repeated: HashSet::new() };
            self.take_users(&mut group, &positions, &updates);
            group.leave_copies();
            self.take_producers(&mut group, &positions);
            let sums = group.ops.iter().copied().filter(|op| op.name() == "conv.reduce").collect_vec();
            if self.machine.is_gpu() && judge.takes_all(&sums, &positions) {
                continue;
            }
            let Some((fusion, ranked)) = self.solved(&group) else { continue };
            if ranked.microseconds >= general_microseconds(&fusion, &self.machine) {
                continue;
            }
            for operand in group.operands() {
                let is_for_group = operand.all_users(|user| group.owns(user));
                if let Some(convolution) = operand.defining_operation().filter(|_| is_for_group) {
                    group.take_widening(ir, convolution, &mut positions)?;
                }
            }
            let last = group.ops[group.ops.len() - 1];
            let fusion = group.fusion().at(reduce.location())?;
            let builder = Builder::before(last).with_location(reduce.location());
            let fused = builder.fusion(&fusion, &group.operands())?;
            fused.set_schedule(&ranked.schedule);
            positions.insert(fused, positions[&last]);
            let results = group.results();
            results.iter().zip(fused.results()).for_each(|(old, new)| old.replace_uses_with(new));
            ir.erase_unused(results);
        }
        Ok(())
    }
}

impl GroupNorms {
    fn solved(&self, group: &Group) -> Option<(Fusion, Ranked)> {
        let fusion = group.fusion().ok().filter(|_| group.ops.len() <= MOST_OPS)?;
        let mut schedules = fusion_schedules(&fusion, &self.machine).into_iter();
        schedules.find(|ranked| ranked.schedule.solver == "norm").map(|ranked| (fusion, ranked))
    }

    /// Takes users in their order, up to the first that cannot join. So the fusion can stand where its last op does.
    fn take_users<'c>(
        &self,
        group: &mut Group<'c>,
        positions: &Positions<'c>,
        updates: &HashSet<Operation<'c>>,
    ) {
        let mut waiting = BTreeMap::new();
        loop {
            let users = group.ops[group.ops.len() - 1].result().users();
            waiting.extend(users.into_iter().map(|user| (positions.get(&user).copied(), user)));
            let Some((Some(_), user)) =
                waiting.pop_first().filter(|(_, user)| may_join(*user) && !updates.contains(user))
            else {
                return;
            };
            group.ops.push(user);
            if self.solved(group).is_none() {
                group.ops.pop();
                return;
            }
        }
    }

    /// Takes the producers that nothing else needs, and repeats those that are free. The latest comes first, since
    /// it may be another's only user.
    fn take_producers<'c>(&self, group: &mut Group<'c>, positions: &Positions<'c>) {
        let mut waiting = BTreeMap::new();
        let mut operands = group.operands();
        loop {
            let producers =
                operands.drain(..).filter_map(Value::defining_operation).filter(|op| may_join(*op));
            waiting.extend(producers.filter_map(|producer| Some((*positions.get(&producer)?, producer))));
            let Some((position, producer)) = waiting.pop_last() else { return };
            if group.ops.contains(&producer) {
                continue;
            }
            let mut larger = group.clone();
            if !producer.result().all_users(|user| group.owns(user)) {
                if !is_free(producer) {
                    continue;
                }
                larger.repeated.insert(producer);
            }
            larger.ops.insert(group.ops.partition_point(|op| positions[op] < position), producer);
            if self.solved(&larger).is_some() {
                *group = larger;
                operands = producer.operands();
            }
        }
    }
}

fn may_join(operation: Operation) -> bool {
    let is_member = |op| {
        use Op::*;
        matches!(op, Elementwise(_) | Map { .. } | Broadcast { .. } | Reshape { .. } | Reduce { .. })
    };
    operation.is_open() && operation.op().is_some_and(is_member)
}

/// Whether an op only shows its operand in another shape or a wider type.
fn is_free(operation: Operation) -> bool {
    let is_wider = || operation.result().tensor_type().bytes() > operation.operand(0).tensor_type().bytes();
    match operation.op() {
        Some(Op::Reshape { .. } | Op::Broadcast { .. }) => true,
        Some(Op::Elementwise(ScalarOp::Convert(_))) => is_wider(),
        _ => false,
    }
}

/// The convolution without the widening of a float that its epilogue ends in, if there is one.
fn before_widening(mut problem: Convolution) -> Option<Convolution> {
    let mut epilogue = problem.epilogue.take()?;
    let Formula { arguments, steps, result } = &mut epilogue.formula;
    let last = steps.pop().filter(|_| *result == arguments.len() + steps.len())?;
    *result = *last.operands.first()?;
    let narrow = epilogue.formula.result_type();
    let widens = last.op == ScalarOp::Convert(Conversion::to(last.ty)) && narrow.bytes() < last.ty.bytes();
    problem.epilogue =
        (!epilogue.formula.steps.is_empty() || !epilogue.operands.is_empty()).then_some(epilogue);
    (widens && narrow.is_float() && narrow.bytes() == 2).then_some(problem)
}

impl<'c> Group<'c> {
    /// Whether an op goes away with the fusion.
    fn owns(&self, op: Operation<'c>) -> bool {
        self.ops.contains(&op) && !self.repeated.contains(&op)
    }

    /// The values from outside. A splat is one too, unless a map has taken it in.
    fn operands(&self) -> Vec<Value<'c>> {
        let is_outside =
            |value: &Value<'c>| !value.defining_operation().is_some_and(|op| self.ops.contains(&op));
        self.ops.iter().flat_map(|op| op.operands()).filter(is_outside).unique().collect()
    }

    fn results(&self) -> Vec<Value<'c>> {
        let owned = self.ops.iter().filter(|&&op| self.owns(op)).map(|op| op.result());
        owned.filter(|result| !result.all_users(|user| self.ops.contains(&user))).collect()
    }

    /// Leaves out a last reshape of what is a result already, so that it is not written twice.
    fn leave_copies(&mut self) {
        let last = self.ops[self.ops.len() - 1];
        if last.name() == "conv.reshape" && self.results().contains(&last.operand(0)) {
            self.ops.pop();
        }
    }

    fn fusion(&self) -> anyhow::Result<Fusion> {
        fusion_of(&self.operands(), &self.ops, &self.results())
    }

    /// Takes over the widening that a convolution's epilogue ends in.
    fn take_widening(
        &mut self,
        ir: &Rewriter<'c>,
        operation: Operation<'c>,
        positions: &mut Positions<'c>,
    ) -> Result<(), Failure<'c>> {
        let Some(problem) = operation.convolution().filter(|_| operation.is_open()).and_then(before_widening)
        else {
            return Ok(());
        };
        let builder = Builder::before(operation);
        let narrow = builder.op(problem, &operation.operands())?;
        let wide = builder.convert(narrow, Conversion::to(operation.result().tensor_type().element))?;
        let position = positions[&operation];
        positions.extend(narrow.defining_operation().map(|convolution| (convolution, position)));
        self.ops.splice(0..0, wide.defining_operation());
        ir.replace(operation, wide);
        Ok(())
    }
}
