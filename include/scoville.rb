# frozen_string_literal: true

# Named spans for the scoville profiler. Copy this file into your project.
#
#   Scoville.span("render") { render }
#
# Outside `scoville run` a span only runs its block.
# SPDX-License-Identifier: MIT OR Apache-2.0
module Scoville
  # scoville serves its library from a nameless file of the same user. A stale path is not loaded.
  def self.find_mark
    path = ENV.fetch("SCOVILLE_SPANS_V1", "")
    file = File.stat(path)
    return unless file.file? && file.nlink.zero? && file.uid == Process.euid && Process.uid == Process.euid

    load_fiddle
    @library = Fiddle.dlopen(path)
    types = [Fiddle::TYPE_INT, Fiddle::TYPE_VOIDP, Fiddle::TYPE_SIZE_T, Fiddle::TYPE_LONG_LONG]
    Fiddle::Function.new(@library["scoville_span_v1"], types, Fiddle::TYPE_VOID, need_gvl: true)
  rescue LoadError, StandardError
    nil
  end

  # Ruby 3.4 would warn that it is leaving the standard library.
  def self.load_fiddle
    verbose = $VERBOSE
    $VERBOSE = nil
    require "fiddle"
  ensure
    $VERBOSE = verbose
  end

  MARK = find_mark
  private_constant :MARK
  private_class_method :find_mark, :load_fiddle

  # The block must not pass to another fiber before it ends.
  def self.span(name)
    return yield unless MARK

    text = name.to_s
    MARK.call(0, text, text.bytesize, 0)
    begin
      yield
    ensure
      MARK.call(4, nil, 0, 0)
    end
  end
end
