# frozen_string_literal: true

require_relative "binary"

module Scoville
  # The recording of one block, as `Scoville.profile` returns it.
  class Profile
    # The file that was saved.
    attr_reader :path
    # What the command would have printed.
    attr_reader :summary
    # The block's value.
    attr_reader :result

    def initialize(path, summary, result)
      @path = path
      @summary = summary
      @result = result
    end

    # The rows of `scoville report --VIEW --json`, as hashes. A keyword is an option, as in `measure: "peak"`.
    def rows(view = "lines", **options)
      file = path or raise Error, to_s
      words = options.flat_map do |name, given|
        option = "--#{name.to_s.tr("_", "-")}"
        [given].flatten.select(&:itself).map { |value| value == true ? option : "#{option}=#{value}" }
      end
      Binary.answer("report", file, "--#{view}", *words).fetch("rows")
    end

    def to_s
      summary || "a child that was forked in the block has no profile of its own; its parent saves one of both"
    end

    # irb shows this.
    alias inspect to_s
  end
end
