// A program that never loads CUDA.
int total;
int twice(int value) {
  total = value * 2;
  return total;
}
int main(void) {
  return twice(21) - 42;
}
