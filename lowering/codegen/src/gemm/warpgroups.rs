//! The two sides of a warp-specialized main loop: a producer thread fills stages, and warpgroups multiply them.

use crate::generic::spread::even_share;
use crate::target::Machine;
use anyhow::{Result, ensure};
use convoy_bundle::{Gpu, Target};
use convoy_semantics::{ElementType, ImplicitGemm};
use convoy_tile::*;
use itertools::Itertools;

/// Waits for a pipeline's stage and starts its multiplications. Then frees the stage before,
/// unless the `earlier` ones are none.
pub fn multiply(w: &Writer, pipeline: usize, products: Vec<Mma>, earlier: &Index) {
    w.push(TileOp::Wait { pipeline, pending: None });
    multiply_held(w, pipeline, products, earlier);
}

/// The same for a stage that has been waited for.
pub fn multiply_held(w: &Writer, pipeline: usize, products: Vec<Mma>, earlier: &Index) {
    w.push(TileOp::MmaGroup(w.nested(|| products.into_iter().for_each(|mma| w.push(TileOp::Mma(mma))))));
    if earlier.most() > 0 {
        w.push(TileOp::MmaWait(1));
        release(w, pipeline, earlier);
    }
    w.push(TileOp::Advance { pipeline, by: 1.into() });
}

/// Frees the stage before the current one, unless the `earlier` ones are none.
pub fn release(w: &Writer, pipeline: usize, earlier: &Index) {
    w.when(Condition::less(0, earlier), || w.push(TileOp::Release { pipeline, previous: true }));
}

/// Fills a pipeline's next stage.
pub fn fill(w: &Writer, pipeline: usize, load: impl FnOnce()) {
    w.push(TileOp::Acquire(pipeline));
    load();
    w.push(TileOp::Commit(pipeline));
}

/// Writes both roles. `consume` gets its warpgroup's number.
pub fn roles(w: &Writer, warpgroups: usize, produce: impl FnOnce(), consume: impl FnOnce(Index)) {
    // Of a producer's and of a consumer's thread, where the block has too few for all to have 255.
    let registers = [None, Some([40, 232]), Some([32, 160])][warpgroups - 1];
    w.role(RoleKind::Producer, registers.map(|counts| counts[0]), produce);
    let warpgroup = Var::below(w.name("warpgroup"), warpgroups);
    w.role(RoleKind::Consumer(warpgroup), registers.map(|counts| counts[1]), || consume(warpgroup.into()));
}

/// What a thread starts with: its share of all, before the producers hand some to the consumers.
pub fn registers(warpgroups: usize) -> usize {
    (Gpu::H100.registers / (128 * (1 + warpgroups)) / 8 * 8).min(255)
}

/// The `wgmma` for this type in a kernel that keeps whole sums in the tensor cores, or why there is none.
pub fn atom(element: ElementType, machine: &Machine) -> Result<Atom> {
    let atom = any_atom(element, machine)?;
    ensure!(!atom.promotes, "takes {element} only with --allow-fast-fp8");
    Ok(atom)
}

/// The `wgmma` for this type, or why the machine has none.
pub fn any_atom(element: ElementType, machine: &Machine) -> Result<Atom> {
    ensure!(machine.target == Target::Sm90a, "is for sm_90a, not {}", machine.target);
    let atom = Atom::choose(&[Unit::Wgmma], element, machine.allow_tf32)?;
    Ok(Atom { promotes: atom.promotes && !machine.allow_fast_fp8, ..atom })
}

/// Refuses a tile that `cooperative` warpgroups cannot share, or whose columns `wgmma` does not take.
pub fn validate_tile(gemm: &ImplicitGemm, [tile_m, tile_n]: [usize; 2], cooperative: usize) -> Result<()> {
    ensure!(
        (1..=512).contains(&tile_m) && tile_m.is_multiple_of(64 * cooperative),
        "tile_m is {tile_m}, but must be a multiple of {} up to 512",
        64 * cooperative
    );
    let multiple = if gemm.element.bytes() == 1 || gemm.correlates() { 16 } else { 8 };
    ensure!(
        (1..=256).contains(&tile_n) && tile_n.is_multiple_of(multiple),
        "tile_n is {tile_n}, but must be a multiple of {multiple} up to 256"
    );
    Ok(())
}

/// Refuses an accumulator that each of so many warpgroups has no registers for.
pub fn validate_accumulator([rows, columns]: [usize; 2], warpgroups: usize) -> Result<()> {
    let held = rows * columns / 128;
    let most = if warpgroups == 3 { 96 } else { 160 };
    ensure!(held <= most, "a thread would hold {held} accumulators, but has registers for {most}");
    Ok(())
}

/// The elements in a chunk of K of these bytes. By default, the most of those that waste least.
pub fn tile_k(gemm: &ImplicitGemm, bytes: Option<usize>) -> Result<usize> {
    let element = gemm.element.bytes();
    let padded = |bytes: &usize| (gemm.depth() * element).next_multiple_of(*bytes) * (bytes + 64) / bytes;
    let bytes = bytes.or([128, 64, 32].into_iter().min_by_key(padded)).unwrap_or(128);
    ensure!([32, 64, 128].contains(&bytes), "tile_k_bytes is {bytes}, but must be 32, 64 or 128");
    Ok(bytes / element)
}

/// The stages that were asked for, or else as many as fit and are of use.
pub fn stages(asked: Option<usize>, room: usize, useful: usize) -> Result<usize> {
    // More than this only lengthen the start of a kernel.
    const MOST: usize = 16;
    let room = room.min(MOST);
    let stages = asked.unwrap_or(room.min(useful).max(2));
    ensure!((2..=room).contains(&stages), "needs 2 stages or more and has room for {room}, not {stages}");
    Ok(stages)
}

/// For each of some limits, N dealt out evenly to as few tiles as it allows.
pub fn widths<const COUNT: usize>(gemm: &ImplicitGemm, limits: [usize; COUNT]) -> Vec<usize> {
    let n = gemm.n();
    let bytes = gemm.result_type().element.bytes();
    let multiples: &[usize] = match gemm.correlates() {
        // Each tap's channels are rounded up to whole TMA boxes, and narrower ones may waste less.
        true if gemm.span > 32 && gemm.span.next_multiple_of(32) < gemm.span.next_multiple_of(64) => {
            &[64, 32]
        }
        true if gemm.span > 32 => &[64],
        true => &[16],
        false if n <= 8 && gemm.element.bytes() > 1 && bytes > 1 => &[8],
        // A tile's row is whole sectors of the result, since a part of one is slow to write.
        false => &[16.max(32 / bytes)],
    };
    let even = |(&multiple, most): (&usize, usize)| even_share(n, most).next_multiple_of(multiple);
    multiples.iter().cartesian_product(limits).map(even).unique().collect()
}
