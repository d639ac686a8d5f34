# frozen_string_literal: true

require_relative "lib/scoville/version"

Gem::Specification.new do |spec|
  spec.name = "scoville"
  spec.version = Scoville::VERSION
  spec.summary = "A profiler that answers in the lines you wrote"
  spec.description = "Profiles a block from inside a Ruby program, and marks spans. It needs the scoville program."
  spec.authors = ["The scoville project"]
  spec.licenses = ["MIT", "Apache-2.0"]
  spec.required_ruby_version = ">= 2.7"
  spec.files = Dir.glob(["lib/**/*.rb", "sig/*.rbs"], base: __dir__)
  # From Ruby 4.0, Bundler hides it unless it is named.
  spec.add_dependency "fiddle", "~> 1.0"
end
