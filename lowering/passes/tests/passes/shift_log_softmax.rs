use convoy_ir::{Mlir, Module, interpreter};
use convoy_semantics::ElementType::{BF16, F16, F32, F64};
use convoy_semantics::check::Leeway;
use convoy_semantics::random::Random;
use convoy_semantics::random::Values::{NonFinite, Saturating, Tied, Uniform};
use convoy_semantics::{Op, Tensor, TensorType};
use itertools::{Itertools, iproduct};

fn call<'c>(mlir: &'c Mlir, ty: &TensorType, dim: usize) -> Module<'c> {
    crate::register();
    Module::build(mlir.context(), std::slice::from_ref(ty), |builder, arguments| {
        Ok(vec![builder.cudnn(Op::Softmax { dim, log: true }, arguments)?])
    })
    .unwrap()
}

#[test]
fn the_values_stay_within_their_bounds() {
    let mlir = Mlir::new();
    for (element, dim, values) in
        iproduct!([F16, BF16, F32, F64], 0..3, [Uniform, Tied, Saturating, NonFinite])
    {
        let ty = TensorType::new(element, [7, 1, 40]);
        let (mut module, inputs) = (call(&mlir, &ty, dim), [Random::new(0).tensor_of(&ty, values)]);
        let expected = interpreter::expect(module.entry().unwrap(), &inputs, Leeway::default()).unwrap();
        module.run("cudnn-shift-log-softmax").unwrap();
        let found = interpreter::run(module.entry().unwrap(), &inputs).unwrap();
        let report = expected[0].compare(&found[0]).unwrap();
        assert!(report.matches(), "{values}: {report}\n{module}");
    }
}

#[test]
fn the_shift_is_what_makes_cudnns_formula_accurate() {
    let (mlir, ty) = (Mlir::new(), TensorType::new(F32, [3]));
    let as_cudnn_does = |line: &Tensor| {
        let line = line.values().map(|value| value.as_f64() as f32).collect_vec();
        let greatest = line.iter().copied().fold(f32::MIN, f32::max);
        let shift = greatest + line.iter().map(|value| (value - greatest).exp()).sum::<f32>().ln();
        Tensor::from_values(ty.clone(), &line.iter().map(|value| f64::from(value - shift)).collect_vec())
    };
    let (mut module, inputs) =
        (call(&mlir, &ty, 0), [Tensor::from_values(ty.clone(), &[1000.0, 998.25, 7.0])]);
    let expected = interpreter::expect(module.entry().unwrap(), &inputs, Leeway::default()).unwrap();
    assert!(!expected[0].compare(&as_cudnn_does(&inputs[0])).unwrap().matches());

    module.run("cudnn-shift-log-softmax").unwrap();
    let call = module.entry().unwrap().body().operations().into_iter().find(|op| op.is_cudnn()).unwrap();
    call.result().replace_uses_with(call.operand(0));
    let given = interpreter::run(module.entry().unwrap(), &inputs).unwrap();
    assert!(expected[0].compare(&as_cudnn_does(&given[0])).unwrap().matches());
}
