//! Spreading an index space over the tasks of a CPU or the threads of a GPU.

use crate::kernel::{Kernel, Pointer, Strided, Val, WIDEST_ACCESS};
use crate::target::{Machine, host};
use convoy_bundle::{Dispatch, GpuDispatch};
use convoy_semantics::ElementType::{self, I32, I64};
use itertools::{Itertools, izip};

/// The threads in a warp.
pub const WARP: usize = 32;
/// The threads in a block, unless a team needs more.
pub const BLOCK: usize = 256;
/// About as many threads as a large GPU needs to hide its memory's latency.
pub const GPU_THREADS: usize = 1 << 17;
/// The steps of work that are worth a task of their own.
pub const TASK_WORK: usize = 1 << 15;
/// Indices up to this take 32 bits on a GPU, with room for a loop's last step.
const NARROW_REACH: usize = 1 << 30;
/// The most lanes along each side of a tile that is transposed in registers.
const TRANSPOSED_LANES: usize = 8;

/// An index space cut into tiles, each the work of one iteration, one thread or one team of threads.
///
/// On a GPU the tiles divide the space. On a CPU the last one along a dimension is moved back to fit, so some
/// results are written twice, with one value.
#[derive(Clone, Debug)]
pub struct Spread {
    is_gpu: bool,
    shape: Vec<usize>,
    /// The size of a tile along each dimension.
    pub tile: Vec<usize>,
    /// The threads that share a tile: a power of two, and 1 on a CPU.
    pub team: usize,
    /// A dimension besides the last that neighbouring threads should be close in.
    crossing: Option<usize>,
    /// The steps of work for each point.
    work: usize,
    reach: usize,
}

/// The lanes to take at once from a dimension of this size, for elements of this type.
pub fn lanes_for(machine: &Machine, size: usize, element: ElementType) -> usize {
    fit(machine.is_gpu(), size, full_lanes(machine, element))
}

/// The size of a share, if `all` is dealt out evenly to as few shares as have `most` each or less.
pub fn even_share(all: usize, most: usize) -> usize {
    all.div_ceil(all.div_ceil(most))
}

fn full_lanes(machine: &Machine, element: ElementType) -> usize {
    // A CPU computes in 32 bits or more, and two registers at a time hide an instruction's latency.
    let bytes = element.bytes();
    if machine.is_gpu() { WIDEST_ACCESS / bytes } else { 2 * host::vector_bytes() / bytes.max(4) }
}

/// The largest power of two, up to `most`, that can be a tile's size along a dimension of this size.
fn fit(is_gpu: bool, size: usize, most: usize) -> usize {
    1 << most.max(1).ilog2().min(if is_gpu { size.trailing_zeros() } else { size.max(1).ilog2() })
}

impl Spread {
    /// A space that is not empty and has a dimension, in tiles of one point.
    pub fn new(machine: &Machine, shape: &[usize]) -> Self {
        let (tile, reach) = (vec![1; shape.len()], shape.iter().product());
        Self {
            is_gpu: machine.is_gpu(),
            shape: shape.to_vec(),
            tile,
            team: 1,
            crossing: None,
            work: 1,
            reach,
        }
    }

    /// In tiles of one vector along the last dimension.
    pub fn vectors(machine: &Machine, shape: &[usize], element: ElementType) -> Self {
        let (mut spread, last) = (Self::new(machine, shape), shape.len() - 1);
        spread.tile[last] = lanes_for(machine, shape[last], element);
        spread
    }

    /// In tiles that keep memory busy when each point is little work. An operand that is contiguous along the
    /// dimension `crossing` is read by vectors along that, and transposed in registers.
    pub fn tiles(machine: &Machine, shape: &[usize], element: ElementType, crossing: Option<usize>) -> Self {
        let (mut spread, last) = (Self { crossing, ..Self::new(machine, shape) }, shape.len() - 1);
        let full = full_lanes(machine, element);
        let most = if crossing.is_some() { full.min(TRANSPOSED_LANES) } else { full };
        // A short dimension, such as an image's three channels, is taken whole.
        let side = |size| if size < TRANSPOSED_LANES { size } else { fit(spread.is_gpu, size, most) };
        spread.tile[last] = side(shape[last]);
        if let Some(dim) = crossing {
            spread.tile[dim] = side(shape[dim]);
        } else if spread.is_gpu {
            let mut rows = full >> spread.tile[last].trailing_zeros();
            for dim in (0..last).rev() {
                spread.tile[dim] = fit(true, shape[dim], rows);
                rows /= spread.tile[dim];
            }
        }
        spread
    }

    /// With this many steps of work for each point.
    pub fn working(self, work: usize) -> Self {
        Self { work: work.max(1), ..self }
    }

    /// This many times over, along a new first dimension, with the work shared among the copies.
    pub fn repeated(mut self, copies: usize) -> Self {
        self.shape.insert(0, copies);
        self.tile.insert(0, 1);
        let (crossing, count) = (self.crossing.map(|dim| dim + 1), self.shape.iter().product());
        Self { crossing, work: self.work.div_ceil(copies), ..self }.reaching([count])
    }

    /// With indices that get as large as these.
    pub fn reaching(self, reaches: impl IntoIterator<Item = usize>) -> Self {
        Self { reach: reaches.into_iter().fold(self.reach, usize::max), ..self }
    }

    /// With tiles that divide the space on a CPU too, so that each result is written once.
    pub fn without_overlap(mut self) -> Self {
        for (tile, &size) in izip!(&mut self.tile, &self.shape).filter(|(tile, size)| **size % **tile != 0) {
            *tile = fit(true, size, *tile);
        }
        self
    }

    /// The type of coordinates.
    pub fn index(&self) -> ElementType {
        if self.is_gpu && self.reach.max(self.count() * self.team) <= NARROW_REACH { I32 } else { I64 }
    }

    /// A tile's size along the last dimension.
    pub fn lanes(&self) -> usize {
        self.tile[self.tile.len() - 1]
    }

    /// The number of tiles along each dimension.
    fn grid(&self) -> Vec<usize> {
        izip!(&self.shape, &self.tile).map(|(size, &tile)| size.div_ceil(tile)).collect()
    }

    /// The number of tiles.
    pub fn count(&self) -> usize {
        self.grid().iter().product()
    }

    /// How the kernel is started.
    pub fn dispatch(&self) -> Dispatch {
        if !self.is_gpu {
            return Dispatch::Host { tasks: self.tasks().iter().product(), scratch_bytes: 0 };
        }
        let threads = self.threads();
        let blocks = self.blocks(threads);
        // A team of several warps gathers one vector from each.
        let shared_bytes =
            if self.team > WARP { self.team / WARP * self.lanes() * size_of::<f64>() } else { 0 };
        Dispatch::Gpu(GpuDispatch { blocks, threads, shared_bytes, ..Default::default() })
    }

    /// Runs `body` for each tile, with the coordinates of its first point.
    pub fn each<'k>(&self, k: Kernel<'k>, body: impl FnOnce(&[Val<'k>])) {
        self.each_in(k, if self.is_gpu { k.block() } else { k.task() }, self.threads(), body);
    }

    /// The tasks, or the blocks of [`BLOCK`] threads, that it takes in a kernel which has other work too.
    pub fn units(&self) -> usize {
        if self.is_gpu { self.blocks(BLOCK) } else { self.tasks().iter().product() }
    }

    /// As [`Self::each`], for the one of its [`Self::units`] with this number.
    pub fn each_in_unit<'k>(&self, k: Kernel<'k>, unit: Val<'k>, body: impl FnOnce(&[Val<'k>])) {
        self.each_in(k, unit, BLOCK, body);
    }

    fn blocks(&self, threads: usize) -> usize {
        (self.thread_grid().iter().product::<usize>() * self.team).div_ceil(threads)
    }

    fn each_in<'k>(&self, k: Kernel<'k>, unit: Val<'k>, threads: usize, body: impl FnOnce(&[Val<'k>])) {
        let placed = |tiles: &[Val<'k>]| {
            let first = |(&number, &size, &tile): (&Val<'k>, &usize, &usize)| match size % tile {
                _ if size == tile => number.like(0),
                0 => number * tile,
                _ => (number * tile).min(size - tile),
            };
            body(&izip!(tiles, &self.shape, &self.tile).map(first).collect_vec());
        };
        if self.is_gpu {
            self.each_thread(k, unit, threads, placed)
        } else {
            self.each_in_task(k, unit, placed)
        }
    }

    /// Fills a row-major result. `row` gives the vector of [`Self::lanes`] elements that starts at a point.
    pub fn fill<'k>(&self, result: Pointer<'k>, row: impl Fn(&[Val<'k>]) -> Val<'k>) {
        self.fill_view(result, &Strided::dense(&self.shape), row);
    }

    /// The same, for a result whose elements lie so.
    pub fn fill_view<'k>(&self, result: Pointer<'k>, places: &Strided, row: impl Fn(&[Val<'k>]) -> Val<'k>) {
        self.each(result.kernel(), |at| {
            let outer = self.tile[..at.len() - 1].iter().map(|&size| 0..size);
            let rows = outer.chain(std::iter::once(0..1)).multi_cartesian_product();
            let rows = rows.map(|steps| row(&izip!(at, steps).map(|(&at, step)| at + step).collect_vec()));
            places.store_tile(result, at, &self.tile, &rows.collect_vec());
        });
    }

    /// The grid as rows of tiles, and the rows and the tiles in each that one task takes.
    fn rows_and_share(&self) -> ([usize; 2], [usize; 2]) {
        let columns = self.grid()[self.shape.len() - 1];
        let tiles = (TASK_WORK / self.work / self.tile.iter().product::<usize>()).max(1);
        ([self.count() / columns, columns], [(tiles / columns).max(1), tiles.min(columns)])
    }

    fn tasks(&self) -> [usize; 2] {
        let (all, share) = self.rows_and_share();
        [0, 1].map(|dim| all[dim].div_ceil(share[dim]))
    }

    fn each_in_task<'k>(&self, k: Kernel<'k>, task: Val<'k>, body: impl FnOnce(&[Val<'k>])) {
        let ((all, share), tasks, grid) = (self.rows_and_share(), self.tasks(), self.grid());
        let task = task.coordinates(&tasks);
        let [rows, columns] = [0, 1].map(|dim| {
            let first = if tasks[dim] == 1 { k.i64(0) } else { task[dim] * share[dim] };
            (first, (first + share[dim]).min(all[dim]))
        });
        k.for_range(rows.0, rows.1, 1, |row| {
            let outer = row.coordinates(&grid[..grid.len() - 1]);
            k.for_range(columns.0, columns.1, 1, |column| body(&[outer, vec![column]].concat()));
        });
    }

    fn threads(&self) -> usize {
        // Smaller blocks bring little work to more multiprocessors.
        let block = if self.count() * self.team < GPU_THREADS { BLOCK / 4 } else { BLOCK };
        if self.team > WARP { self.team } else { block }
    }

    /// The grid in the order of the threads. With a crossing, two more dimensions span a patch of neighbouring
    /// tiles, so that a warp touches whole sectors along both.
    fn thread_grid(&self) -> Vec<usize> {
        let mut grid = self.grid();
        for (dim, most) in self.patched() {
            let patches = grid[dim].div_ceil(most);
            grid.push(grid[dim].div_ceil(patches));
            grid[dim] = patches;
        }
        grid
    }

    /// The dimensions of a patch, each with its greatest size.
    fn patched(&self) -> impl Iterator<Item = (usize, usize)> {
        self.crossing.into_iter().flat_map(|dim| [(dim, WARP), (self.shape.len() - 1, BLOCK / WARP)])
    }

    fn each_thread<'k>(&self, k: Kernel<'k>, block: Val<'k>, threads: usize, body: impl FnOnce(&[Val<'k>])) {
        let (index, grid, order) = (self.index(), self.grid(), self.thread_grid());
        let number = (block.to(index) * threads + k.thread().to(index)) / self.team;
        let count: usize = order.iter().product();
        if self.team > 1 {
            // A shuffle needs its whole warp, so the teams past the end repeat the last one's work.
            return body(&number.min(count - 1).coordinates(&grid));
        }
        let (mut tiles, mut inside) = (number.coordinates(&order), number.below(count));
        let within = tiles.split_off(grid.len());
        for ((dim, _), within, &size) in izip!(self.patched(), within, &order[grid.len()..]) {
            tiles[dim] = tiles[dim] * size + within;
            inside = inside & tiles[dim].below(grid[dim]);
        }
        k.when(inside, || body(&tiles));
    }
}
