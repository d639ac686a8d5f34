# frozen_string_literal: true

require_relative "scoville/agent"
require_relative "scoville/recording"
require_relative "scoville/version"

# A profiler that answers in the lines you wrote.
#
#   profile = Scoville.profile("request.scov") do
#     Scoville.span("render") { render }
#   end
#   puts profile
module Scoville
  # Records this process while the block runs, and saves the profile however the block ends.
  # `options` are further words for the command, such as `["--rate", "5000"]`.
  def self.profile(path = "profile.scov", waits: false, heap: false, options: [], &block)
    raise ArgumentError, "Scoville.profile needs a block" unless block

    words = ["--output=#{File.path(path)}", *("--waits" if waits), *("--heap" if heap), *options.map(&:to_s)]
    Recording.new.run(words, &block)
  end

  # Marks a block, for `--span NAME` and the timeline, and returns its value. It does nothing unless it is recorded.
  # The block must not pass to another fiber before it ends.
  def self.span(name)
    mark = Agent.mark
    return yield unless mark

    text = name.to_s
    mark.call(Agent::SPAN_BEGIN, text, text.bytesize, 0)
    begin
      yield
    ensure
      mark.call(Agent::SPAN_END, nil, 0, 0)
    end
  end

  private_constant :Agent, :Binary, :Native, :Recorder, :Recording, :TypedLines
end
