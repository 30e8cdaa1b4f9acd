// A reversed window, and one whose fields are all left out, on i64 and with a hexadecimal bf16 constant.
// RUN: convoy run %s --backend cpu --check
// INPUT: 1 2 3
// RESULT: 21 32
// RESULT: 12 23
func.func @main(%x: tensor<1x3x1xi64>) -> (tensor<1x2x1xi64>, tensor<1x2x1xi64>) {
  %ten_and_one = stablehlo.constant dense<"0x2041803F"> : tensor<2x1x1xbf16>
  %w = stablehlo.convert %ten_and_one : (tensor<2x1x1xbf16>) -> tensor<2x1x1xi64>
  %0 = stablehlo.convolution(%x, %w) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {reverse = [true]}
       : (tensor<1x3x1xi64>, tensor<2x1x1xi64>) -> tensor<1x2x1xi64>
  %1 = stablehlo.convolution(%x, %w) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {}
       : (tensor<1x3x1xi64>, tensor<2x1x1xi64>) -> tensor<1x2x1xi64>
  return %0, %1 : tensor<1x2x1xi64>, tensor<1x2x1xi64>
}
