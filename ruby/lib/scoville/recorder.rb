# frozen_string_literal: true

require_relative "binary"
require_relative "native"

module Scoville
  # The scoville process that records this one. src/commands/inside.rs lists what the two say to each other.
  class Recorder
    # The program's own files get the descriptors that they would get alone.
    HIGH_DESCRIPTOR = 200

    # A program that only marks spans loads none of these.
    def self.load_libraries
      Native.load_fiddle
      %w[fcntl json socket].each { |library| require library }
    end

    def initialize(words)
      program = Binary.path
      near, far = UNIXSocket.pair
      # Ruby's sockets do not block, and scoville's standard input must.
      far.fcntl(Fcntl::F_SETFL, 0)
      Binary.run(program, "attach", "--from-inside", Process.pid.to_s, *words, in: far, out: far, err: far)
      @socket = moved_up(near)
      @unread = String.new
      @pid = nil
    ensure
      [near, far].each { |socket| socket&.close unless socket.equal?(@socket) }
    end

    # Returns the paths of the agent's library and of its channel.
    def greet
      Native.allow_reading(@pid = hear.fetch("pid"))
      say({})
      hear.fetch_values("library", "channel")
    end

    def mark_beginning
      say({ began_ns: Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond) })
    end

    # Returns the profile's path, and what the command would have printed.
    def finish(cells)
      say({ cells: cells })
      path, said, text = hear.fetch_values("path", "said", "text")
      raise Error, "the profile could not be saved whole:\n#{said}#{text}" unless path

      [path, said + text]
    end

    # Ends the conversation, and waits a moment for the process to go.
    def close
      quietly { @socket.shutdown }
      forget
      pid = @pid or return
      1000.times { running?(pid) ? sleep(0.001) : break }
      # An orphan comes back to a container's first process.
      Native.wait_for(pid, Process::WNOHANG)
    end

    # For a forked child, which must not end its parent's recording.
    def forget
      quietly { @socket.close }
    end

    private

    # The recorder may have gone, or the program may have closed the descriptor.
    def quietly
      yield
    rescue SystemCallError, IOError
      nil
    end

    def moved_up(socket)
      quietly { UNIXSocket.for_fd(socket.fcntl(Fcntl::F_DUPFD, HIGH_DESCRIPTOR)) } || socket
    end

    def say(message)
      rest = "#{JSON.generate(message)}\n".b
      quietly { rest.slice!(0, @socket.send(rest, Socket::MSG_NOSIGNAL)) until rest.empty? }
    end

    def hear
      said = +""
      while (line = next_line)
        return JSON.parse(line).merge("said" => said) if line.start_with?("{")

        said << line
      end
      raise Error, Binary.cause(said)
    end

    # `gets` would change the program's `$.`.
    def next_line
      quietly do
        @unread << @socket.readpartial(65_536) until @unread.include?("\n")
        Binary.text(@unread.slice!(/.*\n/).to_s)
      end
    end

    def running?(pid)
      quietly { !File.binread("/proc/#{pid}/stat").rpartition(")").last.start_with?(" Z") }
    end
  end
end
