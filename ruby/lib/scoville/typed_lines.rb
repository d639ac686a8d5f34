# frozen_string_literal: true

module Scoville
  # What was typed into irb, which runs it all as one file that does not exist.
  module TypedLines
    FILE = "(irb)"

    class << self
      def cells
        context = IRB.CurrentContext if defined?(IRB.CurrentContext)
        return [] unless context&.irb_path == FILE

        [{ file: FILE, name: FILE, lines_before: 0, text: text(context.io) }]
      end

      private

      # Readline keeps the lines of a statement that Ctrl-C dropped, so its numbers may not be irb's.
      def text(input)
        return unless input.class.name.to_s.match?(/\AIRB::(Reline|Reidline|Stdio)InputMethod\z/)

        entries = (1..).lazy.map { |number| input.line(number) }.take_while(&:itself)
        entries.map { |entry| entry.encode(Encoding::UTF_8, invalid: :replace, undef: :replace) }.to_a.join("")
      end
    end
  end
end
