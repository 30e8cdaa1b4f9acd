//! Tensors as attributes.

use super::{Attribute, Context, Type, bytes_of, string_ref};
use anyhow::{Result, bail, ensure};
use bytes::Bytes;
use convoy_semantics::{ElementType, Scalar, Tensor, TensorType, reference::ensure_memory};
use mlir_sys::*;
use std::ffi::c_void;
use std::hash::{DefaultHasher, Hash, Hasher};

unsafe extern "C" {
    fn convoyResourceBytes(attribute: MlirAttribute) -> MlirStringRef;
}

/// Tensors with more elements than this are resources, which MLIR neither copies nor hashes.
const LARGEST_INLINE: usize = 64;

impl<'c> Context<'c> {
    /// A tensor as `dense<…>` if it is small or all one value, and else as a `dense_resource` that shares its
    /// memory.
    pub fn elements(self, tensor: &Tensor) -> Attribute<'c> {
        let ty = tensor.ty();
        if let Some(value) = tensor.as_splat() {
            return self.splat(ty, value);
        }
        if ty.count() > LARGEST_INLINE && ty.element != ElementType::I1 {
            return self.resource(tensor);
        }
        let (shaped, bytes) = (self.tensor_type(ty).raw(), tensor.bytes());
        Attribute::from_raw(if ty.element == ElementType::I1 {
            let bits: Vec<_> = tensor.values().map(|bit| bit.as_i64() as i32).collect();
            unsafe { mlirDenseElementsAttrBoolGet(shaped, bits.len() as _, bits.as_ptr()) }
        } else {
            unsafe { mlirDenseElementsAttrRawBufferGet(shaped, bytes.len(), bytes.as_ptr().cast()) }
        })
    }

    /// A tensor with one value everywhere.
    pub fn splat(self, ty: &TensorType, value: Scalar) -> Attribute<'c> {
        let (shaped, value) = (self.tensor_type(ty).raw(), self.scalar(ty.element, value).raw());
        Attribute::from_raw(unsafe { mlirDenseElementsAttrSplatGet(shaped, value) })
    }

    fn resource(self, tensor: &Tensor) -> Attribute<'c> {
        unsafe extern "C" fn release(owner: *mut c_void, _: *const c_void, _: usize, _: usize) {
            drop(unsafe { Box::from_raw(owner.cast::<Bytes>()) });
        }
        let alignment = tensor.ty().element.bytes();
        let mut bytes = tensor.bytes().clone();
        if bytes.as_ptr().align_offset(alignment) != 0 {
            bytes = Bytes::copy_from_slice(&bytes);
        }
        // MLIR numbers equal names apart, but by trying each number in turn.
        let mut name = DefaultHasher::new();
        (tensor.ty(), &bytes[..bytes.len().min(256)]).hash(&mut name);
        let name = format!("data_{:06x}", name.finish() >> 40);
        let (shaped, data, length) =
            (self.tensor_type(tensor.ty()).raw(), bytes.as_ptr().cast_mut().cast(), bytes.len());
        let owner = Box::into_raw(Box::new(bytes)).cast();
        Attribute::from_raw(unsafe {
            mlirUnmanagedDenseResourceElementsAttrGet(
                shaped,
                string_ref(&name),
                data,
                length,
                alignment,
                false,
                Some(release),
                owner,
            )
        })
    }
}

impl Attribute<'_> {
    /// The type of a tensor attribute.
    pub fn tensor_type(self) -> Result<TensorType> {
        ensure!(unsafe { mlirAttributeIsAElements(self.raw()) }, "{self} is not a tensor");
        Type::from_raw(unsafe { mlirAttributeGetType(self.raw()) }).tensor()
    }

    /// The value of a tensor that is written as one value.
    pub fn splat(self) -> Option<Scalar> {
        let is_splat =
            unsafe { mlirAttributeIsADenseElements(self.raw()) && mlirDenseElementsAttrIsSplat(self.raw()) };
        Self::from_raw(is_splat.then(|| unsafe { mlirDenseElementsAttrGetSplatValue(self.raw()) })?).scalar()
    }

    /// A copy of the tensor that it holds.
    pub fn tensor(self) -> Result<Tensor> {
        let (raw, ty) = (self.raw(), self.tensor_type()?);
        ensure_memory(&ty)?;
        if let Some(value) = self.splat() {
            return Ok(Tensor::splat(ty, value));
        }
        let bytes = if unsafe { mlirAttributeIsADenseResourceElements(raw) } {
            let blob = unsafe { convoyResourceBytes(raw) };
            ensure!(!blob.data.is_null() || ty.count() == 0, "the data of {self} is not in the file");
            unsafe { bytes_of(blob) }.to_vec()
        } else if !unsafe { mlirAttributeIsADenseElements(raw) } {
            bail!("a constant must be dense<…> or dense_resource<…>");
        } else if ty.element == ElementType::I1 {
            (0..ty.count())
                .map(|index| unsafe { mlirDenseElementsAttrGetBoolValue(raw, index as _) }.into())
                .collect()
        } else {
            let data = unsafe { mlirDenseElementsAttrGetRawData(raw) }.cast();
            unsafe { bytes_of(MlirStringRef { data, length: ty.bytes() }) }.to_vec()
        };
        Tensor::from_bytes(ty, bytes)
    }
}
