# frozen_string_literal: true

require_relative "error"

module Scoville
  # Calls into C.
  module Native
    PR_SET_PTRACER = 0x59616d61

    class << self
      def load_fiddle
        verbose = $VERBOSE
        # Ruby 3.4 would warn that it is leaving the standard library.
        $VERBOSE = nil
        require "fiddle"
      rescue LoadError => e
        raise Error, "cannot load the fiddle gem (#{e.message}); install it with `gem install fiddle`"
      ensure
        $VERBOSE = verbose
      end

      # Its calls keep the GVL. The fiddle of Ruby 2.7 cannot, and has no version.
      def function(library, name, arguments, result = Fiddle::TYPE_VOID)
        options = defined?(Fiddle::VERSION) ? { need_gvl: true } : {}
        Fiddle::Function.new(library[name], arguments, result, **options)
      end

      # Under Yama, no other process may read a blocked thread's stack unless it is named. It fails without Yama.
      def allow_reading(pid)
        function(Fiddle::Handle::DEFAULT, "prctl", [Fiddle::TYPE_LONG] * 5).call(PR_SET_PTRACER, pid, 0, 0, 0)
      end

      # `Process.wait` would change the program's `$?`.
      def wait_for(pid, flags = 0)
        types = [Fiddle::TYPE_INT, Fiddle::TYPE_VOIDP, Fiddle::TYPE_INT]
        waitpid = Fiddle::Function.new(Fiddle::Handle::DEFAULT["waitpid"], types, Fiddle::TYPE_INT)
        nil while waitpid.call(pid, nil, flags).negative? && Fiddle.last_error == Errno::EINTR::Errno
      end
    end
  end
end
