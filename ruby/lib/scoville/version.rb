# frozen_string_literal: true

module Scoville
  VERSION = "0.1.0"
end
