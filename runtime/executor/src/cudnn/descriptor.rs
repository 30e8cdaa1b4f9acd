//! The graph API's descriptors: bags of typed attributes, which are set, finalized and then read.

use super::api::{Api, Object, Raw, call};
use anyhow::Result;
use cudarc::cudnn::sys::cudnnBackendAttributeType_t::*;
use cudarc::cudnn::sys::{
    cudnnBackendAttributeName_t as Name, cudnnBackendAttributeType_t, cudnnBackendDescriptorType_t as Kind,
    cudnnBackendHeurMode_t, cudnnConvolutionMode_t, cudnnDataType_t, cudnnNanPropagation_t,
    cudnnPointwiseMode_t,
};
use itertools::Itertools;
use std::sync::Arc;

/// A Rust type with the layout of one of cuDNN's attribute types.
pub trait Attribute: Copy {
    const TYPE: cudnnBackendAttributeType_t;
}

/// An attribute for which any bits are a value, so that cuDNN may write it.
pub trait Readable: Attribute + Default {}

macro_rules! attributes {
    ($($ty:ty => $name:ident),* $(,)?) => {
        $(impl Attribute for $ty { const TYPE: cudnnBackendAttributeType_t = $name; })*
    };
}

attributes! {
    bool => CUDNN_TYPE_BOOLEAN,
    i64 => CUDNN_TYPE_INT64,
    f32 => CUDNN_TYPE_FLOAT,
    f64 => CUDNN_TYPE_DOUBLE,
    Raw => CUDNN_TYPE_VOID_PTR,
    cudnnDataType_t => CUDNN_TYPE_DATA_TYPE,
    cudnnConvolutionMode_t => CUDNN_TYPE_CONVOLUTION_MODE,
    cudnnBackendHeurMode_t => CUDNN_TYPE_HEUR_MODE,
    cudnnPointwiseMode_t => CUDNN_TYPE_POINTWISE_MODE,
    cudnnNanPropagation_t => CUDNN_TYPE_NAN_PROPOGATION,
    Knob => CUDNN_TYPE_KNOB_TYPE,
    NumericalNote => CUDNN_TYPE_NUMERICAL_NOTE,
    BehaviorNote => CUDNN_TYPE_BEHAVIOR_NOTE,
}

/// A `cudnnBackendKnobType_t`, of this release or a later one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct Knob(pub u32);

/// A `cudnnBackendNumericalNote_t`, likewise.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct NumericalNote(pub u32);

/// A `cudnnBackendBehaviorNote_t`, likewise.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct BehaviorNote(pub u32);

impl Readable for i64 {}
impl Readable for Knob {}
impl Readable for NumericalNote {}
impl Readable for BehaviorNote {}

/// A descriptor, which keeps alive those that it refers to.
pub struct Descriptor {
    api: &'static Api,
    object: Object,
    parts: Vec<Arc<Descriptor>>,
}

impl Descriptor {
    pub fn new(api: &'static Api, kind: Kind) -> Result<Self> {
        // SAFETY: the two functions are a pair.
        let object = unsafe {
            Object::new(
                |raw| call!(api, cudnnBackendCreateDescriptor(kind, raw)),
                api.cudnnBackendDestroyDescriptor,
            )?
        };
        Ok(Self { api, object, parts: Vec::new() })
    }

    pub fn raw(&self) -> Raw {
        self.object.raw
    }

    pub fn set<T: Attribute>(self, name: Name, values: &[T]) -> Result<Self> {
        self.set_as(name, T::TYPE, values)
    }

    pub fn set_handle(self, name: Name, handle: &Object) -> Result<Self> {
        self.set_as(name, CUDNN_TYPE_HANDLE, &[handle.raw])
    }

    pub fn set_parts(mut self, name: Name, parts: &[Arc<Self>]) -> Result<Self> {
        self.parts.extend_from_slice(parts);
        self.set_as(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, &parts.iter().map(|part| part.raw()).collect_vec())
    }

    pub fn set_part(self, name: Name, part: &Arc<Self>) -> Result<Self> {
        self.set_parts(name, std::slice::from_ref(part))
    }

    fn set_as<T>(self, name: Name, ty: cudnnBackendAttributeType_t, values: &[T]) -> Result<Self> {
        let (count, values) = (values.len() as i64, values.as_ptr().cast());
        // SAFETY: each caller gives the type that `T` is laid out as, and cuDNN copies the values.
        unsafe { call!(self.api, cudnnBackendSetAttribute(self.raw(), name, ty, count, values))? };
        Ok(self)
    }

    pub fn finalize(self) -> Result<Arc<Self>> {
        // SAFETY: the descriptor and all its parts are alive.
        unsafe { call!(self.api, cudnnBackendFinalize(self.raw()))? };
        Ok(Arc::new(self))
    }

    /// Reads an attribute of one value.
    pub fn get<T: Readable>(&self, name: Name) -> Result<T> {
        let mut value = [T::default()];
        self.get_as(name, T::TYPE, &mut value).map(|_| value[0])
    }

    /// Reads a short list, such as an engine's notes.
    pub fn get_all<T: Readable>(&self, name: Name) -> Result<Vec<T>> {
        let mut values = [T::default(); 64];
        self.get_as(name, T::TYPE, &mut values).map(|count| values[..count].to_vec())
    }

    /// How many descriptors an attribute holds.
    pub fn count_parts(&self, name: Name) -> Result<usize> {
        self.get_into(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, std::ptr::null_mut())
    }

    /// Reads up to `most` descriptors of one kind.
    pub fn get_parts(&self, name: Name, kind: Kind, most: usize) -> Result<Vec<Self>> {
        let mut parts: Vec<_> = (0..most).map(|_| Self::new(self.api, kind)).try_collect()?;
        if most > 0 {
            let mut raw = parts.iter().map(Self::raw).collect_vec();
            parts.truncate(self.get_as(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, &mut raw)?);
        }
        Ok(parts)
    }

    fn get_as<T>(&self, name: Name, ty: cudnnBackendAttributeType_t, values: &mut [T]) -> Result<usize> {
        Ok(self.get_into(name, ty, values.len(), values.as_mut_ptr().cast())?.min(values.len()))
    }

    fn get_into(
        &self,
        name: Name,
        ty: cudnnBackendAttributeType_t,
        room: usize,
        values: Raw,
    ) -> Result<usize> {
        let mut count = 0;
        // SAFETY: each caller gives room for that many values of that type.
        unsafe {
            call!(
                self.api,
                cudnnBackendGetAttribute(self.raw(), name, ty, room as i64, &raw mut count, values)
            )?
        };
        Ok(count as usize)
    }
}
