# frozen_string_literal: true

module Scoville
  # scoville could not do what was asked. The message gives the cause and the fix.
  class Error < RuntimeError; end
end
