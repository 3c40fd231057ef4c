// Lets Python stand where RobotAgent does. Each line of input is a request in JSON, and gets one line in reply.
using System;
using System.Linq;
using System.Text.Json;
using System.Text.Json.Nodes;
using MLAgentsBridge;

static class Robot
{
    static readonly JsonSerializerOptions Json = new JsonSerializerOptions { IncludeFields = true };
    static RobotModel s_Model;
    static JointBinding s_Binding;
    static RobotSensor s_Sensor;

    static void Main()
    {
        for (string line; (line = Console.ReadLine()) != null;)
        {
            Console.WriteLine(JsonSerializer.Serialize(Answer(JsonNode.Parse(line)), Json));
        }
    }

    static object Answer(JsonNode request)
    {
        switch ((string)request["ask"])
        {
            case "bind":
                var supplied = request["supplied"].AsObject().Select(term => new SuppliedTerm(term.Key, (int)term.Value));
                s_Model = new RobotModel((float)request["rate"], request["joints"].AsArray().Select(Joint).ToArray(), supplied.ToArray());
                s_Binding = new JointBinding(s_Model.Joints, request["bodies"].AsArray().Select(Body).ToList());
                s_Sensor = new RobotSensor(s_Model, s_Binding.Drives);
                return s_Binding;
            case "physics":
                return typeof(RobotPhysics).GetFields().ToDictionary(field => field.Name, field => field.GetValue(null));
            case "timing":
                return RobotTiming.For((float)request["rate"], (float)request["timestep"]);
            case "check_timing":
                return new RobotTiming((float)request["timestep"], (int)request["period"]).Problem((float)request["rate"]);
            case "check_behavior":
                return request.Deserialize<RobotBehavior>(Json).Problem(s_Model);
            case "restart":
                s_Sensor.Restart();
                return s_Sensor.IsAtStart;
            case "observe":
                var command = request["command"].Deserialize<RobotCommand>(Json);
                var problem = s_Sensor.Observe(State(request), command, term => Numbers(request["supply"]?[term]));
                return new { Problem = problem, s_Sensor.Values, s_Sensor.IsAtStart };
            case "targets":
                return s_Binding.Drives.Zip(Numbers(request["actions"]), (drive, action) => drive.Target(action));
            default:
                throw new ArgumentException(request.ToJsonString());
        }
    }

    static RobotJoint Joint(JsonNode joint) => new RobotJoint
    {
        Name = (string)joint["name"],
        Body = (string)joint["body"],
        Slides = (string)joint["kind"] == "slide",
        Axis = Vector(joint["axis"]),
        Low = (float?)joint["low"],
        High = (float?)joint["high"],
        Effort = (float?)joint["effort"],
        Stiffness = (float?)joint["stiffness"],
        Damping = (float?)joint["damping"],
        PassiveDamping = (float)joint["passive_damping"],
        Pose = (float)joint["pose"],
    };

    static RigBody Body(JsonNode body) => new RigBody
    {
        Name = (string)body["name"],
        JointName = (string)body["joint"],
        Motion = Enum.Parse<RigMotion>((string)body["motion"]),
        Axis = Vector(body["axis"]),
        Stiffness = (float?)body["stiffness"] ?? 0,
        Damping = (float?)body["damping"] ?? 0,
    };

    static RobotState State(JsonNode state) => new RobotState
    {
        Base = new RobotAxes(Vector(state["right"]), Vector(state["up"]), Vector(state["forward"])),
        Velocity = Vector(state["velocity"]),
        AngularVelocity = Vector(state["angular_velocity"]),
        Gravity = Vector(state["gravity"]),
        Positions = Numbers(state["positions"]),
        Velocities = Numbers(state["velocities"]),
    };

    static float[] Numbers(JsonNode list) => list?.Deserialize<float[]>();

    static Triple Vector(JsonNode list)
    {
        return Numbers(list) is float[] v && v.Length > 0 ? new Triple(v[0], v[1], v[2]) : default;
    }
}
