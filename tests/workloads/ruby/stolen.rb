# Overhead meter: spins in a thread under 60 different methods, and prints the percentage of that time taken from it.
def level0
  start = last = Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond)
  stolen = 0
  while last - start < 1e9
    now = Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond)
    stolen += now - last if now - last > 3000
    last = now
  end
  puts format('%.3f', 100.0 * stolen / (last - start))
end

# Unused methods stand between the used ones, so that those lie apart in memory, as in a real program.
1.upto(60) do |level|
  eval "def level#{level}\n level#{level - 1}\nend"
  20.times { |number| eval "def other#{level}_#{number}\n #{number}\nend" }
end
Thread.new { level60 }.join
