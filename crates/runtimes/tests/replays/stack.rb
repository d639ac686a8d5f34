# Prints its version and its own stack, then sleeps in that stack. Ruby gives the lines, and NAMES the names.
NAMES = ["Kernel#sleep", "block in Shop::Größe#key", "Array#sort!", "Shop::Größe#key", "Shop.descend", "Shop.descend",
         "Shop.descend", "<main>"]
IN_C = ["Kernel#sleep", "Array#sort!"]

module Shop
  class Größe
    def key
      [2, 1].sort! do |a, b|
        sleep(report(caller_locations(0)))
      end
    end
  end

  def self.descend(depth)
    # Enough instructions to reach past the ranks that the line index spells out.
    a = depth + 1; b = a * 2; c = b - a; d = c + b; e = d * a; f = e - d; g = f + e; h = g * f
    i = [a, b, c, d, e, f, g, h].size
    depth.zero? ? Größe.new.key : descend(depth - i / 8)
  end
end

def report(locations)
  lines = [0] + locations.map(&:lineno)
  puts RUBY_VERSION, NAMES.zip(lines).map { |name, line| "#{name}:#{IN_C.include?(name) ? 0 : line}" }.join("|")
  $stdout.flush
  60
end

Shop.descend(2)
