# frozen_string_literal: true

require_relative "agent"
require_relative "profile"
require_relative "recorder"
require_relative "typed_lines"

module Scoville
  # Starts and stops the recording of one block. A process has one at a time.
  class Recording
    # By pid, so that a forked child may have its own.
    TURNS = {}
    TURNS_LOCK = Mutex.new

    def initialize
      @pid = Process.pid
      @recorder = nil
      @has_begun = false
    end

    def run(words)
      Agent.check_platform
      Recorder.load_libraries
      has_returned = false
      begin
        start(words)
        result = yield
        has_returned = true
      ensure
        path, summary = finish(has_returned)
      end
      Profile.new(path, summary, result)
    end

    private

    # A timeout or `Thread#kill` waits for the end of this block.
    def uninterrupted(&block)
      Thread.handle_interrupt(Object => :never, &block)
    end

    def start(words)
      unless TURNS_LOCK.synchronize { TURNS[@pid] ||= self }.equal?(self)
        raise Error, "another Scoville.profile is recording this process; mark the block with Scoville.span"
      end

      # A forked child may still be in its parent's recording.
      Agent.stop
      library, channel = uninterrupted { @recorder = Recorder.new(words) }.greet
      uninterrupted do
        Agent.start(library, channel)
        @recorder&.mark_beginning
        @has_begun = true
      end
    end

    def finish(has_returned)
      return @recorder&.forget unless @pid == Process.pid
      return unless TURNS[@pid].equal?(self)

      begin
        Agent.stop
        @recorder&.finish(TypedLines.cells) if @has_begun
      rescue Error => e
        raise if has_returned

        # The block's own exception, or its exit status, comes first.
        warn "scoville: #{e.message}"
      ensure
        uninterrupted do
          Agent.stop
          TURNS.delete(@pid)
          @recorder&.close
        end
      end
    end
  end
end
