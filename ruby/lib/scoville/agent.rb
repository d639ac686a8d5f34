# frozen_string_literal: true

require_relative "error"
require_relative "native"

module Scoville
  # The library that samples this process from inside. It is loaded once, and never unloaded.
  module Agent
    SPAN_BEGIN = 0
    SPAN_END = 4
    INSTEAD = "run the program under `scoville` instead"

    @library = nil
    @mark = nil

    class << self
      # The function that marks spans, while something records.
      def mark
        @mark
      rescue StandardError
        # Only the main Ractor may use it.
        nil
      end

      def check_platform
        raise Error, "Scoville.profile needs CRuby on Linux with glibc; here, #{INSTEAD}" unless supported?
        return unless outer_library

        raise Error, "this process runs under scoville already; mark the block with Scoville.span, and use --span"
      end

      def start(path, channel)
        library = @library ||= Fiddle::Handle.new(path, Fiddle::RTLD_NOW)
        start = Native.function(library, "scoville_guest_start", [Fiddle::TYPE_VOIDP], Fiddle::TYPE_CHAR)
        if start.call("#{channel}\0").zero?
          raise Error, "the agent cannot start in this process, which may be under a debugger or in a sandbox; #{INSTEAD}"
        end

        add_thread = Native.function(library, "scoville_guest_add_thread", [Fiddle::TYPE_INT])
        Dir.each_child("/proc/self/task") { |thread| add_thread.call(thread.to_i) }
        @mark = mark_of(library)
      rescue Fiddle::DLError => e
        raise Error, "cannot load the agent (#{e.message}); #{INSTEAD}"
      end

      def stop
        library = @library or return
        @mark = nil
        Native.function(library, "scoville_guest_stop", []).call
      end

      private

      def supported?
        RUBY_ENGINE == "ruby" && RUBY_PLATFORM.include?("linux") && !RUBY_PLATFORM.match?(/musl|android/)
      end

      def mark_of(library)
        types = [Fiddle::TYPE_INT, Fiddle::TYPE_VOIDP, Fiddle::TYPE_SIZE_T, Fiddle::TYPE_LONG_LONG]
        Native.function(library, "scoville_span_v1", types)
      end

      # That of a `scoville run` around this process: a nameless file of the same user. A stale path is not loaded.
      def outer_library
        path = ENV.fetch("SCOVILLE_SPANS_V1", nil) or return
        file = File.stat(path)
        path if file.file? && file.nlink.zero? && file.owned? && Process.uid == Process.euid
      rescue SystemCallError
        nil
      end

      def outer_mark
        path = outer_library or return
        Native.load_fiddle
        mark_of(Fiddle::Handle.new(path, Fiddle::RTLD_NOW))
      rescue StandardError
        # The program must run as it would alone.
        nil
      end
    end

    @mark = outer_mark
  end
end
