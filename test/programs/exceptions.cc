#include <atomic>
#include <iostream>
#include <stdexcept>
#include <thread>
#include <vector>

static std::atomic<int> caught;

static void check(int value) {
  if (value == 2) throw std::runtime_error("two");  // @throw
}

int main() {
  std::vector<std::thread> threads;
  for (int i = 0; i < 4; i++) {
    threads.emplace_back([i] {
      try {
        check(i);
      } catch (const std::exception& error) {
        caught += i;  // @caught
      }
    });
  }
  for (auto& thread : threads) thread.join();
  std::cout << "caught " << caught << std::endl;
}
