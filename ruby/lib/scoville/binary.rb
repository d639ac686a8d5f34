# frozen_string_literal: true

require_relative "error"
require_relative "native"
require_relative "version"

module Scoville
  # Finds the scoville program, and runs it.
  module Binary
    INSTALL = "install scoville #{VERSION}, as with `cargo install --locked --path .` in its source folder"

    @path = nil

    class << self
      # The program that belongs to this gem.
      def path
        @path ||= checked(located)
      end

      # The JSON that the command prints. A program that ignores SIGCHLD is never told the status.
      def answer(*words)
        said = output(path, *words, "--json")
        JSON.parse(said.lines.find { |line| line.start_with?("{") } || raise(Error, cause(said)))
      end

      # Runs the program to its end, and any block meanwhile.
      def run(program, *words, **streams)
        pid = Process.spawn([program, program], *words, close_others: true, **streams)
        yield if block_given?
      rescue SystemCallError => e
        raise Error, "cannot run #{program}: #{e.message}"
      ensure
        Native.wait_for(pid) if pid
      end

      # The program's last message, which says why it failed.
      def cause(said)
        lines = said.lines(chomp: true).reject(&:empty?)
        last = lines.reverse.find { |line| line.start_with?("scoville: ", "error: ") } || lines.last
        last ? last.sub(/\A(scoville|error): /, "") : "the scoville program ended without a word"
      end

      def text(bytes)
        String.new(bytes, encoding: Encoding::UTF_8).scrub
      end

      private

      def located
        folders = ENV.fetch("PATH", "").split(File::PATH_SEPARATOR)
        candidates = folders.map { |folder| File.absolute_path("scoville", folder) }
        found = candidates.find { |file| File.file?(file) && File.executable?(file) }
        found or raise Error, "the scoville program is not on PATH; #{INSTALL}"
      end

      def checked(program)
        version = output(program, "--version").strip
        return program if version == "scoville #{VERSION}"

        raise Error, "this gem is scoville #{VERSION}, but #{program} says `#{version}`; #{INSTALL}"
      end

      def output(program, *words)
        IO.pipe(binmode: true) do |reader, writer|
          run(program, *words, in: File::NULL, out: writer, err: writer) do
            writer.close
            text(reader.read)
          ensure
            reader.close
          end
        end
      end
    end
  end
end
